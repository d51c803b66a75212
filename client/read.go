package client

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/portd/portd/api"
)

// ReadOption changes how a list or an object is read.
type ReadOption struct {
	stale bool
	after string
	wait  time.Duration
}

// Stale lets any replica answer, even without a quorum. The answer may lack recent writes.
func Stale() ReadOption { return ReadOption{stale: true} }

// Watch makes a read answer once its version differs from after, or when wait
// has passed; zero stands for 30 s. With an empty after it answers at once.
func Watch(after string, wait time.Duration) ReadOption { return ReadOption{after: after, wait: wait} }

func get(path string, options []ReadOption) request {
	r := request{method: http.MethodGet, path: path, query: url.Values{}}
	for _, option := range options {
		if option.stale {
			r.query.Set("stale", "true")
		}
		if option.after != "" {
			r.query.Set("after", option.after)
			r.wait = cmp.Or(option.wait, time.Duration(api.DefaultWatch))
		}
	}
	return r
}

func getPage(path string, page api.Page, options []ReadOption) request {
	r := get(path, options)
	if page.Limit != 0 {
		r.query.Set("limit", strconv.Itoa(page.Limit))
	}
	if page.Cursor != "" {
		r.query.Set("cursor", page.Cursor)
	}
	return r
}

// items yields the items of all pages, or ends with an error. Only the first page is watched.
func items[T any](options []ReadOption, read func(api.Page, []ReadOption) (api.List[T], error)) iter.Seq2[T, error] {
	unwatched := slices.DeleteFunc(slices.Clone(options), func(o ReadOption) bool { return o.after != "" })
	return func(yield func(T, error) bool) {
		list, err := read(api.Page{}, options)
		for ; err == nil; list, err = read(api.Page{Cursor: list.Next}, unwatched) {
			for _, item := range list.Items {
				if !yield(item, nil) {
					return
				}
			}
			if list.Next == "" {
				return
			}
		}
		yield(*new(T), err)
	}
}

func objects[T any](ctx context.Context, c *Client, path string, options []ReadOption) iter.Seq2[T, error] {
	return items(options, func(page api.Page, options []ReadOption) (api.List[T], error) {
		return call[api.List[T]](ctx, c, getPage(path, page, options))
	})
}
