// Package ui embeds the web page, which every member serves and which runs in the user's
// browser. The page has no build step, and fetches nothing but portd's API.
package ui

import (
	"embed"
	"path"
)

//go:embed static
var files embed.FS

// Index is the name of the page itself.
const Index = "index.html"

// Policy is the page's Content-Security-Policy. It allows only the page's own files, so text
// from users cannot run as script.
const Policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// contentTypes are fixed here, as a machine's own table may name others.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

// File returns one of the page's files.
func File(name string) (content []byte, contentType string, found bool) {
	content, err := files.ReadFile("static/" + name)
	return content, contentTypes[path.Ext(name)], err == nil
}
