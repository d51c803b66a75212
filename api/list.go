package api

import "time"

// The sizes of a list's pages.
const (
	DefaultLimit = 1000
	MaxLimit     = 10000
)

// List is one page of a list.
type List[T any] struct {
	Items []T `json:"items"`
	// Version is opaque. It differs after every change to the list.
	Version string `json:"version"`
	// Next is the cursor of the following page, and empty on the last.
	Next string `json:"next,omitzero"`
}

// Page selects a page of a list. The zero value is the first DefaultLimit items.
type Page struct {
	// Limit is the most items wanted. A page may hold fewer and not be the last.
	Limit int `json:"limit,omitzero"`
	// Cursor is the Next of the page before.
	Cursor string `json:"cursor,omitzero"`
}

// Size returns the limit in effect.
func (p Page) Size() int {
	if p.Limit <= 0 {
		return DefaultLimit
	}
	return min(p.Limit, MaxLimit)
}

// DefaultWatch is how long a watch waits if it gives no time.
const DefaultWatch = Duration(30 * time.Second)

// Watch makes a read wait until what it reads has a version other than After,
// or until Wait has passed. The zero value does not wait.
type Watch struct {
	After string
	Wait  Duration
}

// DeleteOptions are the query parameters of a DELETE.
type DeleteOptions struct {
	// UID, if given, is the one that the object must have. It keeps a late or
	// repeated request from deleting a newer object of the same name.
	UID string
	// Force also ends what would keep the object. Only nodes, sets and services take it.
	Force bool
}

// Selects reports whether the request is for an object with the given UID.
func (o DeleteOptions) Selects(uid string) bool { return o.UID == "" || o.UID == uid }

// DeleteResponse answers the DELETE of an object.
type DeleteResponse struct {
	// Deleted is false if there was no such object, or it has another uid.
	Deleted bool `json:"deleted"`
}
