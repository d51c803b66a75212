package history

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestMain(m *testing.M) { portdtest.RunCrowded(m, 2) }

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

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

func (u user) do(method, path, body string) {
	u.t.Helper()
	must(try[struct{}](u, method, path, body))(u.t)
}

func (u user) page(query string) (api.ChangeEvents, error) {
	return try[api.ChangeEvents](u, "GET", "/v1/events?"+query, "")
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
	return must(try[api.History](u, "GET", "/v1/history?"+query, ""))(u.t)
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

// churn grants and frees leases of some 4 KB that do not compress, in batches of 20, and returns the number of their events.
func churn(m *portdtest.Member, prefix string, batches int) (events int, _ error) {
	for batch := range batches {
		var ops []api.BatchOp
		for i := range 20 {
			node, id, labels := fmt.Sprint("busy-", i), fmt.Sprint(prefix, batch), api.Labels{}
			for key := range 16 {
				var value strings.Builder
				for value.Len() < 230 {
					fmt.Fprintf(&value, "%x", rand.Uint64())
				}
				labels[fmt.Sprint(key)] = value.String()
			}
			ops = append(ops, api.BatchOp{Allocate: &api.AllocateRequest{Node: node, ID: id, Ports: []api.Port{{}}, Labels: labels}},
				api.BatchOp{Free: &api.FreeRequest{Node: node, ID: id}})
		}
		results, err := m.Batch(ops...)
		if err != nil {
			return events, err
		}
		for _, result := range results {
			if result.Error != nil {
				return events, result.Error
			}
			events++
		}
	}
	return events, nil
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
