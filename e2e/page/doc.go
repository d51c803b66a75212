// Package page tests the web page in a real browser.
package page
