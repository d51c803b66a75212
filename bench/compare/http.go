package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// readyz returns a probe of the HTTP server at addr.
func readyz(addr string) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := httpGet(ctx, addr, "/readyz")
		return err
	}
}

// httpGet returns the body of a 200 answer, and leaves no connection open.
func httpGet(ctx context.Context, addr, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+path, http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s answered %s: %s", path, response.Status, body)
	}
	return body, errors.Join(err, response.Body.Close())
}
