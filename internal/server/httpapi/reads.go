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
	// smallPage is the bytes that a list may gather without a slot. Such a page is never a
	// large answer.
	smallPage = smallAnswer / 2
	// pageSlots bounds the larger pages that are gathered at once. maxPagesWaiting bounds the
	// requests that wait for a slot, each of which holds a small page meanwhile.
	pageSlots       = 4
	maxPagesWaiting = 512
	// scanSlots bounds the concurrent reads that look at every node and have no pages.
	scanSlots = 8
	// snapshotSlots bounds the backups that are being opened, which is a pass over the whole state.
	snapshotSlots = 1
	// fewNodes is the most nodes that a fit may name without taking a slot.
	fewNodes = 256
)

// reads bounds the memory of large answers while they are gathered. Each kind of read has its
// own slots, so that many of one kind do not delay the others.
type reads struct {
	answers                               *answers
	pages, pagesWaiting, scans, snapshots *semaphore.Weighted
}

func newReads(answers *answers) *reads {
	return &reads{
		answers: answers, scans: semaphore.NewWeighted(scanSlots), snapshots: semaphore.NewWeighted(snapshotSlots),
		pages: semaphore.NewWeighted(pageSlots), pagesWaiting: semaphore.NewWeighted(maxPagesWaiting),
	}
}

// withSlot calls read while it holds one of slots. It waits for at most half of the time that
// ctx has left.
func withSlot(ctx context.Context, c *fasthttp.RequestCtx, slots *semaphore.Weighted, read func(context.Context) error) error {
	return connOf(c).socket.whileConnected(ctx, func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		waiting, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
		if slots.Acquire(waiting, 1) != nil {
			return api.Errorf(api.ErrOverloaded, "this member has all the large reads that it can work on; try again after a pause")
		}
		defer slots.Release(1)
		return read(ctx)
	})
}

// scanning runs a handler that looks at every node under a scan slot.
func (h handlers) scanning(handle handler) handler {
	return func(ctx context.Context, c *fasthttp.RequestCtx) error {
		return withSlot(ctx, c, h.reads.scans, func(ctx context.Context) error { return handle(ctx, c) })
	}
}

// untilHangUp cancels a read when its client disconnects. It is for reads that take long, but
// little memory.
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
	return withSlot(ctx, c, r.pages, func(ctx context.Context) error {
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
