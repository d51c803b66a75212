package agent

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/portd/portd/api"
)

// templates lets servers that start together share one read of their template. It is not kept for
// later ones: a set that is deleted and created again, or restored, uses its numbers again.
type templates struct {
	mu       sync.Mutex
	last     api.Template
	revision int
	// askedAt is when the read of last began.
	askedAt time.Time
}

// template returns the template of a revision that the caller has just seen on a server.
func (a *agent) template(ctx context.Context, revision int) (template api.Template, _ error) {
	seenAt, shared := time.Now(), &a.templates
	err := a.retry(ctx, "read a server's template", func() error {
		shared.mu.Lock()
		defer shared.mu.Unlock()
		if shared.revision != revision || shared.askedAt.Before(seenAt) {
			askedAt := time.Now()
			read, err := a.readTemplate(ctx, revision)
			if err != nil {
				return err
			}
			shared.last, shared.revision, shared.askedAt = read, revision, askedAt
		}
		template = shared.last
		return nil
	})
	return template, err
}

func (a *agent) readTemplate(ctx context.Context, revision int) (api.Template, error) {
	set, err := a.Client.Set(ctx, a.Set)
	if err != nil {
		return api.Template{}, err
	}
	// A server or set from before there were revisions has the first.
	revision = max(revision, 1)
	if max(set.Revision, 1) == revision && set.Template != nil {
		return *set.Template, nil
	}
	kept, err := a.Client.Revisions(ctx, a.Set)
	if err != nil {
		return api.Template{}, err
	}
	for _, r := range kept {
		if r.Revision == revision && r.Template != nil {
			return *r.Template, nil
		}
	}
	return api.Template{}, fmt.Errorf("the set has no revision %d", revision)
}
