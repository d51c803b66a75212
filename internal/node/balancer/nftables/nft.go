package nftables

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"
)

const runTimeout = 2 * time.Minute

var errMissing = errors.New("nft finds no such object")

// program is the path of nft.
type program string

func findProgram() (program, error) {
	// Most users do not have these directories in their PATH.
	for _, name := range [...]string{"nft", "/usr/sbin/nft", "/sbin/nft"} {
		if path, err := exec.LookPath(name); err == nil {
			return program(path), nil
		}
	}
	return "", errors.New("the nftables provider needs the program nft; install the package nftables, or choose another --provider")
}

func (p program) run(input io.Reader, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), runTimeout)
	defer cancel()
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, string(p), args...)
	command.Stdin, command.Stderr, command.Env = input, &stderr, append(os.Environ(), "LC_ALL=C")
	// It dies with the thread that started it, so that it cannot write after the next provider has read.
	command.SysProcAttr = childAttributes()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	output, err := command.Output()
	if err == nil {
		return output, nil
	}
	// The lines after the first repeat the command, which can be megabytes long.
	reason, _, _ := strings.Cut(stderr.String(), "\n")
	if _, message, found := strings.Cut(reason, "Error: "); found {
		reason = message
	}
	if strings.Contains(reason, "No such file or directory") {
		return nil, errMissing
	}
	return nil, fmt.Errorf("nft failed (%w): %s", err, reason)
}

// object is one entry of a listing.
type object struct {
	Set, Map struct {
		Elem []json.RawMessage
	}
	Rule *struct{}
}

func (p program) list(kind, table, name string) ([]object, error) {
	output, err := p.run(nil, "--json", "--numeric-protocol", "list", kind, "inet", table, name)
	if err != nil {
		return nil, err
	}
	var listing struct{ Nftables []object }
	if err := json.Unmarshal(output, &listing); err != nil {
		return nil, fmt.Errorf("cannot read nft's listing of %s: %w", name, err)
	}
	return listing.Nftables, nil
}

// element is an element of a shared set or map. The key of each begins with a listener.
type element struct {
	listener listener
	// key has the other fields of the key.
	key, value fields
	comment    string
	expires    time.Duration
}

// fields is a concatenation.
type fields []json.RawMessage

// decode reports whether the fields are of the types that values points to.
func (f fields) decode(values ...any) bool {
	for i, value := range values {
		if i >= len(f) || json.Unmarshal(f[i], value) != nil {
			return false
		}
	}
	return true
}

func (f fields) target() (_ netip.AddrPort, ok bool) {
	var ip netip.Addr
	var port uint16
	ok = f.decode(&ip, &port)
	return netip.AddrPortFrom(ip, port), ok
}

// elements returns those of some shared sets or maps. It leaves out any that
// lacks a comment or an expiry, or has another shape: no provider wrote that.
func (p program) elements(kind, table string, names ...string) (elements []element, _ error) {
	for _, name := range names {
		objects, err := p.list(kind, table, name)
		if err != nil && !errors.Is(err, errMissing) {
			return nil, err
		}
		for _, o := range objects {
			for _, raw := range append(o.Set.Elem, o.Map.Elem...) {
				if e, ok := parseElement(raw, kind == "map"); ok {
					elements = append(elements, e)
				}
			}
		}
	}
	return elements, nil
}

func parseElement(raw json.RawMessage, ofMap bool) (e element, ok bool) {
	var key struct {
		Elem struct {
			Val     struct{ Concat fields }
			Comment string
			Expires int
		}
	}
	var value struct{ Concat fields }
	if ofMap {
		var entry fields
		ok = json.Unmarshal(raw, &entry) == nil && entry.decode(&key, &value)
	} else {
		ok = json.Unmarshal(raw, &key) == nil
	}
	var ip netip.Addr
	var port uint16
	if !ok || !key.Elem.Val.Concat.decode(&ip, &e.listener.protocol, &port) {
		return e, false
	}
	e.listener.at, e.key, e.value = netip.AddrPortFrom(ip, port), key.Elem.Val.Concat[3:], value.Concat
	e.comment, e.expires = key.Elem.Comment, time.Duration(key.Elem.Expires)*time.Second
	return e, true
}

// readRoutes returns the routes that an earlier provider has left in a table.
func (p program) readRoutes(table string) (map[listener]*route, error) {
	listeners, err := p.elements("map", table, "listeners4", "listeners6")
	if err != nil {
		return nil, err
	}
	targets, err := p.elements("set", table, "targets4", "targets6")
	if err != nil {
		return nil, err
	}
	routes := map[listener]*route{}
	for _, e := range listeners {
		if service, uid, found := strings.Cut(e.comment, " "); found {
			routes[e.listener] = &route{service: shortName(service), uid: plainText(uid, maxUIDBytes), targets: map[netip.AddrPort]holder{}, inherited: true}
		}
	}
	for _, e := range targets {
		if target, ok := e.key.target(); ok && routes[e.listener] != nil && e.comment != "" {
			routes[e.listener].targets[target] = holder(plainText(e.comment, maxHolderBytes))
		}
	}
	return routes, nil
}

func (p program) readAffinity(table string) (remembered []affinity, _ error) {
	elements, err := p.elements("map", table, affinityMap)
	for _, e := range elements {
		var client netip.Addr
		if target, ok := e.value.target(); ok && e.key.decode(&client) {
			remembered = append(remembered, affinity{flowKey{e.listener, target}, client, e.expires})
		}
	}
	return remembered, err
}
