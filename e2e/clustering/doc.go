// Package clustering tests what an operator does with several real members:
// form, grow, shrink, restart, back up and restore, and what a bad disk does to one.
//
// A busy machine may depose a healthy leader at any moment, so these tests
// repeat a request that gets 503 or 504, as a client would.
package clustering
