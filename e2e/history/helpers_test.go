package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestMain(m *testing.M) { portdtest.RunCrowded(m, 2) }

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

// persist repeats a call while its error says to try again, as a busy machine may depose a leader at any moment.
// It is safe on any goroutine.
func persist[A any](call func() (A, error)) (A, error) {
	for deadline := time.Now().Add(portdtest.Patience); ; time.Sleep(10 * time.Millisecond) {
		answer, err := call()
		if !api.IsTransient(err) || time.Now().After(deadline) {
			return answer, err
		}
	}
}

// user sends requests to a member, with a token if it has one.
type user struct {
	t      *testing.T
	member *portdtest.Member
	token  string
}

func try[A any](u user, method, path, body string) (answer A, _ error) {
	request, err := http.NewRequest(method, "http://"+u.member.Addr+path, strings.NewReader(body))
	if err != nil {
		return answer, err
	}
	request.Header.Set("Authorization", "Bearer "+u.token)
	response, err := u.member.Do(request)
	if err == nil {
		err = response.Err()
	}
	if err != nil {
		return answer, err
	}
	return answer, json.Unmarshal([]byte(response.Body), &answer)
}

// ask is try for a request that is safe to repeat.
func ask[A any](u user, method, path, body string) (A, error) {
	return persist(func() (A, error) { return try[A](u, method, path, body) })
}

// remove also repeats a conflict, as portd counts only on members that answer within a second.
func (u user) remove(member string) error {
	for deadline := time.Now().Add(portdtest.Patience); ; time.Sleep(10 * time.Millisecond) {
		if _, err := ask[struct{}](u, "DELETE", "/v1/cluster/members/"+member, ""); !errors.Is(err, api.ErrConflict) || time.Now().After(deadline) {
			return err
		}
	}
}

func (u user) do(method, path, body string) {
	u.t.Helper()
	must(ask[struct{}](u, method, path, body))(u.t)
}

func (u user) page(query string) (api.ChangeEvents, error) {
	return ask[api.ChangeEvents](u, "GET", "/v1/events?"+query, "")
}

func (u user) now() string { return must(u.page("after=now"))(u.t).Next }

// events reads pages until it has caught up. The cursor may be empty.
func (u user) events(cursor, filter string) (all []api.ChangeEvent) {
	u.t.Helper()
	for {
		page := must(u.page("after=" + cursor + "&" + filter))(u.t)
		if len(page.Items) == 0 {
			return all
		}
		all, cursor = append(all, page.Items...), page.Next
	}
}

// await returns once there is an event that matches.
func (u user) await(filter string) api.ChangeEvent {
	u.t.Helper()
	page := must(u.page("wait=20s&" + filter))(u.t)
	if len(page.Items) == 0 {
		u.t.Fatalf("there is no event with %s", filter)
	}
	return page.Items[0]
}

func (u user) history(query string) api.History {
	u.t.Helper()
	return must(ask[api.History](u, "GET", "/v1/history?"+query, ""))(u.t)
}

// brief says what each event is, in words such as "lease ended freed by relay".
func brief(events []api.ChangeEvent) (words []string) {
	for _, e := range events {
		word := fmt.Sprint(e.Kind, " ", e.Action, " ", e.Reason)
		if server, isServer := e.Object.(*api.Server); isServer {
			word += string(server.State)
		}
		if e.By != "" {
			word += " by " + e.By
		}
		words = append(words, strings.Join(strings.Fields(word), " "))
	}
	return words
}

func param(t time.Time) string { return url.QueryEscape(t.Format(time.RFC3339Nano)) }

// bulkyOps returns the grants and the frees of 20 leases, each of some 4 KB that do not compress.
func bulkyOps(id string) (grants, frees []api.BatchOp) {
	for i := range 20 {
		node, labels := fmt.Sprint("busy-", i), api.Labels{}
		for key := range 16 {
			var value strings.Builder
			for value.Len() < 230 {
				fmt.Fprintf(&value, "%x", rand.Uint64())
			}
			labels[fmt.Sprint(key)] = value.String()
		}
		grants = append(grants, api.BatchOp{Allocate: &api.AllocateRequest{Node: node, ID: id, Ports: []api.Port{{}}, Labels: labels}})
		frees = append(frees, api.BatchOp{Free: &api.FreeRequest{Node: node, ID: id}})
	}
	return grants, frees
}

// apply sends a batch, and returns the number of its ops or the first error of one.
func apply(m *portdtest.Member, ops []api.BatchOp) (int, error) {
	results, err := m.Batch(ops...)
	for _, result := range results {
		if result.Error != nil {
			return 0, result.Error
		}
	}
	return len(results), err
}

// churn grants and frees bulky leases in a cluster of one, and returns the number of their events.
func churn(t *testing.T, m *portdtest.Member, prefix string, batches int) (events int) {
	t.Helper()
	for batch := range batches {
		grants, frees := bulkyOps(fmt.Sprint(prefix, batch))
		var ops []api.BatchOp
		for i := range grants {
			ops = append(ops, grants[i], frees[i])
		}
		events += must(apply(m, ops))(t)
	}
	return events
}

// churnAmidElections is churn for a larger cluster. Each batch frees the leases of the one before
// instead of its own, so to repeat it makes no further event.
func churnAmidElections(t *testing.T, m *portdtest.Member, prefix string, batches int) (events int) {
	t.Helper()
	send := func(ops []api.BatchOp) { events += must(persist(func() (int, error) { return apply(m, ops) }))(t) }
	var owed []api.BatchOp
	for batch := range batches {
		grants, frees := bulkyOps(fmt.Sprint(prefix, batch))
		send(slices.Concat(owed, grants))
		owed = frees
	}
	send(owed)
	return events
}

func historyBytes(m *portdtest.Member) (total int64) {
	_ = filepath.WalkDir(m.DataDir, func(path string, entry fs.DirEntry, err error) error { // files come and go meanwhile
		if err != nil || !strings.HasSuffix(path, ".events") {
			return nil
		}
		if info, err := entry.Info(); err == nil {
			total += info.Size()
		}
		return nil
	})
	return total
}

func awaitWaiter(t *testing.T, m *portdtest.Member) {
	t.Helper()
	portdtest.Eventually(t, func() error {
		if metrics, err := m.Metrics(); err != nil || metrics["portd_watches"] != 1 {
			return fmt.Errorf("it does not wait: %w", err)
		}
		return nil
	})
}
