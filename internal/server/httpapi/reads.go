package httpapi

import (
	"context"
	"errors"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/sync/semaphore"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/core/cluster"
)

const (
	// smallPage is what a list may gather without a turn. It makes a small answer.
	smallPage = smallAnswer / 2
	// pageTurns bounds the larger pages that are gathered at once, and maxPagesWaiting those that
	// wait for a turn, each of which keeps a small page.
	pageTurns       = 4
	maxPagesWaiting = 512
	// scanTurns bounds the reads that look at every node and have no pages.
	scanTurns = 8
	// snapshotTurns is one, as a snapshot takes several times the memory of the whole state.
	snapshotTurns = 1
	// fewNodes is the most that a fit may name without a turn.
	fewNodes = 256
)

// reads bounds the memory of large answers while they are gathered. Each kind
// has its own turns, so that a crowd of one does not hold up the others.
type reads struct {
	answers                               *answers
	pages, pagesWaiting, scans, snapshots *semaphore.Weighted
}

func newReads(answers *answers) *reads {
	return &reads{
		answers: answers, scans: semaphore.NewWeighted(scanTurns), snapshots: semaphore.NewWeighted(snapshotTurns),
		pages: semaphore.NewWeighted(pageTurns), pagesWaiting: semaphore.NewWeighted(maxPagesWaiting),
	}
}

// inTurn calls read once it has one of turns. It waits for at most half of the time that ctx has left.
func inTurn(ctx context.Context, c *fasthttp.RequestCtx, turns *semaphore.Weighted, read func(context.Context) error) error {
	return connOf(c).socket.whileConnected(ctx, func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		waiting, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
		if turns.Acquire(waiting, 1) != nil {
			return api.Errorf(api.ErrOverloaded, "this member has all the large reads that it can work on; try again after a pause")
		}
		defer turns.Release(1)
		return read(ctx)
	})
}

// scanning guards a handler that looks at every node.
func (h handlers) scanning(handle handler) handler {
	return func(ctx context.Context, c *fasthttp.RequestCtx) error {
		return inTurn(ctx, c, h.reads.scans, func(ctx context.Context) error { return handle(ctx, c) })
	}
}

// untilHangUp guards a read that takes long, but little memory.
func untilHangUp(handle handler) handler {
	return func(ctx context.Context, c *fasthttp.RequestCtx) error {
		return connOf(c).socket.whileConnected(ctx, func(ctx context.Context) error { return handle(ctx, c) })
	}
}

func (h handlers) fit(ctx context.Context, c *fasthttp.RequestCtx) error {
	request := new(api.FitRequest)
	if err := decode(c.PostBody(), request); err != nil {
		return err
	}
	handle := plain(func(ctx context.Context) (api.FitResponse, error) { return h.Leases.Fit(ctx, request) })
	if request.Nodes != nil && len(request.Nodes) <= fewNodes {
		return untilHangUp(handle)(ctx, c)
	}
	return h.scanning(handle)(ctx, c)
}

type lister[T any] func(context.Context, api.Page) (api.List[T], error)

// writeList answers with a page of a list, after the wait that the request asks for.
// It reads a small page first, which is all that most lists need, and all that a
// watch needs to see a change. That page is also the answer if no larger one can be had.
func writeList[T any](ctx context.Context, h handlers, c *fasthttp.RequestCtx, subject cluster.Subject, list lister[T]) error {
	page, err := pageOf(c.QueryArgs())
	if err != nil {
		return err
	}
	readSmall := func(ctx context.Context) (api.List[T], error) {
		return list(cluster.WithPageBytes(ctx, smallPage), page)
	}
	small, err := watched(ctx, h, c, subject, readSmall, listVersion)
	if err != nil {
		return err
	}
	endedEarly := small.Next != "" && len(small.Items) < page.Size()
	if endedEarly && writeLargePage(ctx, h.reads, c, page, list) == nil {
		return nil
	}
	c.ResetBody()
	return writeJSON(c, &small)
}

var errNoRoom = errors.New("there is no room for a large page")

// writeLargePage gives a page a fixed share of the room that is left, so pages
// get shorter as the budget runs out.
func writeLargePage[T any](ctx context.Context, r *reads, c *fasthttp.RequestCtx, page api.Page, list lister[T]) error {
	if !r.pagesWaiting.TryAcquire(1) {
		return errNoRoom
	}
	defer r.pagesWaiting.Release(1)
	if c.QueryArgs().Has("after") { // the wait may have outlasted ctx
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), workTimeout)
		defer cancel()
	}
	return inTurn(ctx, c, r.pages, func(ctx context.Context) error {
		bytes := r.answers.room(time.Now()) / (answerBudget / cluster.MaxPageBytes)
		if bytes <= smallPage {
			return errNoRoom
		}
		large, err := list(cluster.WithPageBytes(ctx, bytes), page)
		if err != nil {
			return err
		}
		if err := writeJSON(c, &large); err != nil {
			return err
		}
		return connOf(c).countAnswer(c, true) // before the next page is given its share
	})
}
