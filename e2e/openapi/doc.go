// Package openapi builds the OpenAPI document from the routes and the types of
// package api, and checks the one that portd serves against real answers.
//
//	go test -C e2e ./openapi -run Current -args -write
package openapi
