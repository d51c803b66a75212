// Package fleetagent tests portd agent with real processes: the example game
// server, shell scripts, and Teeworlds.
package fleetagent
