// Package object keeps typed values as records, so that a new kind of thing
// needs no change to the state machine or its log, and runs the controllers
// that act on them.
package object

import (
	"encoding/json"
	"fmt"
	"iter"
	"strings"

	"github.com/portd/portd/raftfsm"
)

// Stored is an object as it stands in its group.
type Stored[T any] struct {
	Name  string `json:"name"`
	Value T      `json:"value"`
	// Version differs after every change, and is 0 if there is no such object.
	Version uint64 `json:"version"`
}

// Exists reports whether there is such an object.
func (s Stored[T]) Exists() bool { return s.Version != 0 }

// Kind is a kind of object whose values are of type T, stored as JSON. Its
// string is stored too, and must never change. Its methods do no I/O. An object
// named OWNER/NAME belongs on the shard of OWNER.
type Kind[T any] string

// Get returns the named object of a view.
func (k Kind[T]) Get(view *raftfsm.View, name string) Stored[T] {
	return k.decode(view.Record(string(k), name))
}

// All yields the objects of a view, in name order.
func (k Kind[T]) All(view *raftfsm.View) iter.Seq[Stored[T]] { return k.after(view, "") }

func (k Kind[T]) after(view *raftfsm.View, name string) iter.Seq[Stored[T]] {
	return k.Within(view, "", name, "")
}

// Within yields, in order, the objects whose names are a prefix and then more
// than after. It saves decoding those whose JSON lacks the text mention.
func (k Kind[T]) Within(view *raftfsm.View, prefix, after, mention string) iter.Seq[Stored[T]] {
	return func(yield func(Stored[T]) bool) {
		for record := range view.Records(string(k), prefix+after) {
			if !strings.HasPrefix(record.Name, prefix) || strings.Contains(record.Value, mention) && !yield(k.decode(record)) {
				return
			}
		}
	}
}

// Version returns a number that rises with every change to the kind's objects.
func (k Kind[T]) Version(view *raftfsm.View) uint64 { return view.KindVersion(string(k)) }

// Put returns the write that stores object, if its version is still the same.
func (k Kind[T]) Put(object Stored[T]) raftfsm.Write {
	var value strings.Builder
	encoder := json.NewEncoder(&value)
	encoder.SetEscapeHTML(false) // which could make a user's text six times as long
	if err := encoder.Encode(object.Value); err != nil {
		panic(fmt.Sprintf("object: a %s cannot be encoded: %v", k, err))
	}
	write := k.PutEncoded(object.Name, value.String())
	write.Version = object.Version
	return write
}

// PutEncoded returns the write that stores an object's JSON, if there is no such object yet.
func (k Kind[T]) PutEncoded(name, value string) raftfsm.Write {
	key, _, _ := strings.Cut(name, "/")
	return raftfsm.Write{Record: raftfsm.Record{Kind: string(k), Name: name, Key: key, Value: value}}
}

// Remove returns the write that deletes object, if its version is still the same.
func (k Kind[T]) Remove(object Stored[T]) raftfsm.Write {
	return raftfsm.Write{Record: raftfsm.Record{Kind: string(k), Name: object.Name, Version: object.Version}, Delete: true}
}

// Check returns the write that changes nothing, and holds if object's version is still the same.
func (k Kind[T]) Check(object Stored[T]) raftfsm.Write {
	return raftfsm.Write{Record: raftfsm.Record{Kind: string(k), Name: object.Name, Version: object.Version}, OnlyCheck: true}
}

func (k Kind[T]) weigh(object *Stored[T]) int { return len(k.Put(*object).Value) }

func (k Kind[T]) decode(record raftfsm.Record) Stored[T] {
	object := Stored[T]{Name: record.Name, Version: record.Version}
	if object.Exists() {
		// Put wrote it and checksums have guarded it since.
		if err := json.Unmarshal([]byte(record.Value), &object.Value); err != nil {
			panic(fmt.Sprintf("object: the stored %s %q cannot be decoded: %v", k, record.Name, err))
		}
	}
	return object
}
