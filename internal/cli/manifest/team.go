package manifest

import (
	"context"
	"fmt"

	"github.com/portd/portd/api"
	"github.com/portd/portd/client"
)

type teamObject struct{ api.Team }

func (t *teamObject) name() string { return t.Name }

func (t *teamObject) ranges() (uses []rangeUse) {
	for i, name := range t.Ranges {
		uses = append(uses, rangeUse{fmt.Sprintf("ranges[%d]", i), name})
	}
	return uses
}

func (t *teamObject) put(ctx context.Context, c *client.Client) (err error) {
	t.Team, err = c.PutTeam(ctx, t.Team)
	return err
}

func (t *teamObject) plan(ctx context.Context, p *planner) (Change, error) {
	present, err := p.Team(ctx, t.Name)
	return compare(&teamObject{present}, t, err)
}
