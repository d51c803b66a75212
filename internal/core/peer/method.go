package peer

import (
	"context"
	"encoding/json"
	"fmt"
	"net"

	"github.com/portd/portd/api"
)

// Method is a remote procedure between members, with a request Q and an answer A. Both travel
// as JSON, and unknown fields are ignored, so that a later version can add some. The
// procedure's context ends when the caller's does, and its error arrives as an [*api.Error].
type Method[Q, A any] struct {
	port *Port
	name string
	run  func(context.Context, Q) (A, error)
}

type reply[A any] struct {
	Answer A          `json:"answer"`
	Error  *api.Error `json:"error,omitzero"`
}

// NewMethod lets the members of the cluster call run under a name.
func NewMethod[Q, A any](p *Port, name string, run func(context.Context, Q) (A, error)) Method[Q, A] {
	m := Method[Q, A]{port: p, name: name, run: run}
	p.register(name, registered{handler: m.answer})
	return m
}

// NewAnonymousMethod is like [NewMethod], but processes that are not members may call run too.
func NewAnonymousMethod[Q, A any](p *Port, name string, run func(context.Context, Q) (A, error)) Method[Q, A] {
	m := Method[Q, A]{port: p, name: name, run: run}
	p.register(name, registered{handler: m.answer, anonymous: true})
	return m
}

func (m Method[Q, A]) answer(ctx context.Context, request []byte) []byte {
	var question Q
	var r reply[A]
	err := json.Unmarshal(request, &question)
	if err == nil {
		r.Answer, err = m.run(ctx, question)
	}
	if err != nil {
		r.Error = api.AsError(err)
	}
	encoded, _ := json.Marshal(r) // if it fails, so does the caller's decoding
	return encoded
}

// Call runs the method on a member, which may be this one.
func (m Method[Q, A]) Call(ctx context.Context, member string, question Q) (A, error) {
	if member == m.port.id {
		return m.run(ctx, question)
	}
	return m.exchange(question, func(request []byte) ([]byte, error) { return m.port.Call(ctx, member, m.name, request) })
}

// CallBulk is like Call on a connection of its own, for an answer so large that it would delay
// other calls.
func (m Method[Q, A]) CallBulk(ctx context.Context, member string, question Q) (A, error) {
	if member == m.port.id {
		return m.run(ctx, question)
	}
	return m.callAlone(ctx, question, func(ctx context.Context) (net.Conn, error) { return m.port.dialMember(ctx, member, nil) })
}

// CallAddress runs the method, as an anonymous peer, on whichever process listens at an address.
func (m Method[Q, A]) CallAddress(ctx context.Context, address string, question Q) (A, error) {
	return m.callAlone(ctx, question, func(ctx context.Context) (net.Conn, error) { return m.port.dial(ctx, address, hello{}) })
}

func (m Method[Q, A]) callAlone(ctx context.Context, question Q, dial func(context.Context) (net.Conn, error)) (A, error) {
	return m.exchange(question, func(request []byte) ([]byte, error) { return m.port.callAlone(ctx, dial, m.name, request) })
}

func (m Method[Q, A]) exchange(question Q, call func([]byte) ([]byte, error)) (A, error) {
	var r reply[A]
	request, err := json.Marshal(question)
	if err != nil {
		return r.Answer, fmt.Errorf("encode the call %s: %w", m.name, err)
	}
	answer, err := call(request)
	if err != nil {
		return r.Answer, err
	}
	if err := json.Unmarshal(answer, &r); err != nil {
		return r.Answer, fmt.Errorf("decode the answer to %s: %w", m.name, err)
	}
	if r.Error != nil {
		return r.Answer, r.Error
	}
	return r.Answer, nil
}
