// Package week runs a game through one bad week, with all of portd's parts at once:
// three members, three agents, a load balancer, real game processes and UDP players.
package week
