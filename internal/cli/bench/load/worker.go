package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
)

// A worker drives one connection.
type worker struct {
	conn   Conn
	hangUp func() error            // closes conn once, from any goroutine
	step   func() (instant, error) // sends a request; returns when it was answered
	ledger *ledger
	leases []Lease // oldest first

	random *rand.Rand
	nodes  int
	nextID uint64
	idStep uint64 // the number of workers, which keeps their ids apart
}

func dialWorker(ctx context.Context, cfg Config, index int, ledger *ledger) (*worker, error) {
	addr := cfg.Addrs[index%len(cfg.Addrs)]
	conn, err := cfg.Dial(ctx, addr)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", addr, err)
	}
	w := &worker{
		conn:   conn,
		hangUp: sync.OnceValue(conn.Close),
		ledger: ledger,
		leases: make([]Lease, 0, Kept+cfg.opsPerRequest()),
		// A fixed seed sends every system the same requests.
		random: rand.New(rand.NewPCG(uint64(index), uint64(cfg.Conns))),
		nodes:  cfg.Nodes,
		nextID: uint64(index),
		idStep: uint64(cfg.Conns),
	}
	w.step = w.sendOp
	if cfg.Batch > 0 {
		batcher, ok := conn.(BatchConn)
		if !ok {
			return nil, errors.Join(fmt.Errorf("the connection to %s cannot batch", addr), conn.Close())
		}
		w.step = func() (instant, error) { return w.sendBatch(batcher, cfg.Batch/2) }
	}
	return w, nil
}

func (w *worker) fill() error {
	for len(w.leases) < Kept {
		if _, err := w.allocate(); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) churn(next schedule, latencies *histogram) error {
	for due, ok := next(); ok; due, ok = next() {
		answered, err := w.step()
		if err != nil {
			return err
		}
		latencies.record(answered.since(due))
	}
	return nil
}

func (w *worker) drain() error {
	for len(w.leases) > 0 {
		if _, err := w.freeOldest(); err != nil {
			return err
		}
	}
	return nil
}

func (w *worker) newLease() Lease {
	w.nextID += w.idStep
	return Lease{Node: Node(w.random.IntN(w.nodes)), ID: w.nextID}
}

func (w *worker) sendOp() (answered instant, err error) {
	if len(w.leases) > Kept {
		return w.freeOldest()
	}
	return w.allocate()
}

func (w *worker) allocate() (answered instant, err error) {
	lease := w.newLease()
	if lease.Port, err = w.conn.Allocate(lease.Node, lease.ID); err != nil {
		return 0, fmt.Errorf("allocate %s: %w", lease, err)
	}
	answered = now()
	w.leases = append(w.leases, lease)
	return answered, w.ledger.enter(lease, answered)
}

func (w *worker) freeOldest() (answered instant, err error) {
	oldest := w.leases[0]
	w.leases = slices.Delete(w.leases, 0, 1)
	w.ledger.remove(oldest)
	if err := w.conn.Free(oldest); err != nil {
		return 0, fmt.Errorf("free %s: %w", oldest, err)
	}
	return now(), nil
}

// sendBatch takes many turns in one request. With more turns than [Kept], the
// earlier grants are freed by the same request.
func (w *worker) sendBatch(conn BatchConn, turns int) (answered instant, err error) {
	for _, lease := range w.leases[:min(turns, Kept)] {
		w.ledger.remove(lease)
	}
	for range turns {
		w.leases = append(w.leases, w.newLease())
	}
	sent := now()
	if err := conn.Batch(w.leases[Kept:], w.leases[:turns]); err != nil {
		return 0, fmt.Errorf("batch: %w", err)
	}
	answered = now()

	for i := Kept; i < len(w.leases); i++ {
		grant := w.leases[i]
		// A node's ops apply in order, so these were held when grant was made.
		for _, held := range w.leases[i-Kept : i] {
			if w.ledger.clash(held, grant) {
				return 0, doubleGrant(held, grant)
			}
		}
		if i < turns {
			err = w.ledger.checkTransient(grant, sent)
		} else {
			err = w.ledger.enter(grant, answered)
		}
		if err != nil {
			return 0, err
		}
	}
	w.leases = slices.Delete(w.leases, 0, turns)
	return answered, nil
}
