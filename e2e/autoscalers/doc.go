// Package autoscalers tests autoscalers against the real binary, with real sets,
// and with webhooks on loopback.
package autoscalers
