package api_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/portd/portd/api"
)

func percentOf(p int64) api.BufferSize { return api.BufferSize{Value: p, Percent: true} }

func bufferOf(size api.BufferSize, least, most int) api.Policy {
	return api.Policy{Type: api.PolicyBuffer, Buffer: &api.BufferPolicy{BufferSize: size, MinReplicas: least, MaxReplicas: most}}
}

func anyBuffer() api.Policy { return bufferOf(api.BufferSize{Value: 5}, 0, 100) }

func counterOf(key string, size api.BufferSize, least, most int64) api.Policy {
	return api.Policy{Type: api.PolicyCounter, Counter: &api.CapacityPolicy{Key: key, BufferSize: size, MinCapacity: least, MaxCapacity: most}}
}

func webhookOf(url, caBundle string) api.Policy {
	return api.Policy{Type: api.PolicyWebhook, Webhook: &api.WebhookPolicy{URL: url, CABundle: caBundle}}
}

func scheduleOf(schedule api.SchedulePolicy) api.Policy {
	if schedule.Policy.Type == "" {
		schedule.Policy = anyBuffer()
	}
	return api.Policy{Type: api.PolicySchedule, Schedule: &schedule}
}

func chainOf(entries ...api.ChainEntry) api.Policy {
	return api.Policy{Type: api.PolicyChain, Chain: entries}
}

func scaledBy(policy api.Policy) *api.Autoscaler {
	return &api.Autoscaler{Name: "lobby", Policy: policy}
}

func TestAutoscalerBecomesCanonical(t *testing.T) {
	sloppy := anyBuffer()
	sloppy.Type, sloppy.Webhook = "buffer", &api.WebhookPolicy{URL: "left over"}
	checkNormalized(t, &api.Autoscaler{
		Name: "Lobby", Policy: api.Policy{Type: "CHAIN", Chain: []api.ChainEntry{{ID: "Peak", Policy: sloppy}, {Policy: anyBuffer()}}},
		UID: "u", Status: api.AutoscalerStatus{AbleToScale: true}, Events: []api.Event{{}}, Version: "7",
	}, &api.Autoscaler{
		Name: "lobby", Policy: chainOf(api.ChainEntry{ID: "Peak", Policy: anyBuffer()}, api.ChainEntry{ID: "1", Policy: anyBuffer()}),
		Sync: api.AutoscalerSync{Type: "FixedInterval", FixedInterval: api.FixedInterval{Seconds: new(30)}},
	})
}

func TestAutoscalerRules(t *testing.T) {
	faults{
		{"name", &api.Autoscaler{Policy: anyBuffer()}},
		{"policy.type", &api.Autoscaler{Name: "lobby"}},
		{"policy.type", scaledBy(api.Policy{Type: "Wasm"})},
		{"policy.list", scaledBy(api.Policy{Type: api.PolicyList, Buffer: anyBuffer().Buffer})},
		{"sync.type", &api.Autoscaler{Name: "lobby", Policy: anyBuffer(), Sync: api.AutoscalerSync{Type: "Never"}}},
		{"sync.fixedInterval.seconds", &api.Autoscaler{Name: "lobby", Policy: anyBuffer(), Sync: api.AutoscalerSync{FixedInterval: api.FixedInterval{Seconds: new(0)}}}},
		{"scaleDownDelay", &api.Autoscaler{Name: "lobby", Policy: anyBuffer(), ScaleDownDelay: -1}},
	}.check(t)
}

func TestBufferAndCapacityRules(t *testing.T) {
	one, five := api.BufferSize{Value: 1}, api.BufferSize{Value: 5}
	faults{
		{"", scaledBy(bufferOf(one, 0, 1))},
		{"", scaledBy(bufferOf(five, 5, 5))},
		{"", scaledBy(bufferOf(percentOf(1), 1, 1))},
		{"", scaledBy(bufferOf(percentOf(99), 1, api.MaxReplicas))},
		{"policy.buffer.maxReplicas", scaledBy(bufferOf(one, 0, 0))},
		{"policy.buffer.minReplicas", scaledBy(bufferOf(one, -1, 5))},
		{"policy.buffer.minReplicas", scaledBy(bufferOf(one, 6, 5))},
		{"policy.buffer.minReplicas", scaledBy(bufferOf(five, 4, 10))},
		{"policy.buffer.minReplicas", scaledBy(bufferOf(percentOf(20), 0, 10))},
		{"policy.buffer.bufferSize", scaledBy(bufferOf(api.BufferSize{}, 0, 4))},
		{"policy.buffer.bufferSize", scaledBy(bufferOf(five, 0, 4))},
		{"policy.buffer.bufferSize", scaledBy(bufferOf(percentOf(0), 1, 200))},
		{"policy.buffer.bufferSize", scaledBy(bufferOf(percentOf(100), 1, 200))},

		{"", scaledBy(counterOf("rooms", api.BufferSize{Value: 25}, 10, math.MaxInt64))},
		{"", scaledBy(counterOf("rooms", percentOf(30), 0, 1))},
		{"policy.counter.key", scaledBy(counterOf("", five, 0, 10))},
		{"policy.counter.maxCapacity", scaledBy(counterOf("rooms", five, 0, 0))},
		{"policy.counter.minCapacity", scaledBy(counterOf("rooms", five, 11, 10))},
		{"policy.counter.bufferSize", scaledBy(counterOf("rooms", five, 0, 4))},
	}.check(t)
}

func TestWebhookRules(t *testing.T) {
	faults{
		{"", scaledBy(webhookOf("HTTPS://[::1]:8443/scale?set=lobby", ""))},
		{"policy.webhook.url", scaledBy(webhookOf("", ""))},
		{"policy.webhook.url", scaledBy(webhookOf("localhost:8000/scale", ""))},
		{"policy.webhook.url", scaledBy(webhookOf("ftp://localhost/scale", ""))},
		{"policy.webhook.url", scaledBy(webhookOf("http://:8000/scale", ""))},
		{"policy.webhook.url", scaledBy(webhookOf("http://localhost/"+strings.Repeat("a", 4096), ""))},
		{"policy.webhook.caBundle", scaledBy(webhookOf("https://localhost", "bm8gUEVN"))},
	}.check(t)
}

func TestChainRules(t *testing.T) {
	entry := func(id string) api.ChainEntry { return api.ChainEntry{ID: id, Policy: anyBuffer()} }
	repeated := func(n int, policy api.Policy) (entries []api.ChainEntry) {
		for range n {
			entries = append(entries, api.ChainEntry{Policy: policy})
		}
		return entries
	}
	deep := anyBuffer()
	for range 8 {
		deep = scheduleOf(api.SchedulePolicy{Policy: deep})
	}
	faults{
		{"", scaledBy(chainOf(repeated(api.MaxChainEntries, anyBuffer())...))},
		{"", scaledBy(scheduleOf(api.SchedulePolicy{Policy: chainOf(entry("a"))}))},
		{"policy.chain", scaledBy(chainOf())},
		{"policy.chain", scaledBy(chainOf(repeated(api.MaxChainEntries+1, anyBuffer())...))},
		{"policy.chain[1].id", scaledBy(chainOf(entry("a"), entry("a")))},
		{"policy.chain[1].id", scaledBy(chainOf(entry("1"), entry("")))},
		{"policy.chain[0].id", scaledBy(chainOf(entry("a\n")))},
		{"policy.chain[1].buffer", scaledBy(chainOf(entry("a"), api.ChainEntry{Policy: api.Policy{Type: api.PolicyBuffer}}))},
		{"policy.chain[0].type", scaledBy(chainOf(api.ChainEntry{Policy: chainOf(entry("a"))}))},
		{"policy.chain[0].schedule.policy.type", scaledBy(chainOf(api.ChainEntry{Policy: scheduleOf(api.SchedulePolicy{Policy: chainOf(entry("a"))})}))},
		{"policy" + strings.Repeat(".schedule.policy", 8) + ".type", scaledBy(deep)},
		{"policy", scaledBy(chainOf(repeated(100, webhookOf("http://localhost/"+strings.Repeat("&", 4000), ""))...))},
		{"policy", scaledBy(scheduleOf(api.SchedulePolicy{Between: api.Between{End: time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)}}))},
	}.check(t)
}

func TestBufferSizeInJSON(t *testing.T) {
	for text, want := range map[string]api.BufferSize{`5`: {Value: 5}, `"20%"`: percentOf(20), `9223372036854775807`: {Value: math.MaxInt64}} {
		got := percentOf(7)
		if err := json.Unmarshal([]byte(text), &got); err != nil {
			t.Fatal(err)
		}
		same(t, got, want)
		encoded, err := json.Marshal(got)
		if err != nil {
			t.Fatal(err)
		}
		same(t, string(encoded), text)
	}
	for _, text := range []string{`"5"`, `"%"`, `"2.5%"`, `"20%%"`, `2.5`, `true`, `{}`, `9223372036854775808`} {
		var got api.BufferSize
		if json.Unmarshal([]byte(text), &got) == nil {
			t.Errorf("%s was read as %v", text, got)
		}
	}
}
