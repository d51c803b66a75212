package cli

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/portd/portd/api"
)

const selectorHelp = `A selector is the API's JSON, or conditions with commas between them:
  LABEL=VALUE, LABEL!=VALUE, LABEL in (A,B), LABEL notin (A,B), LABEL, !LABEL
  state=Ready or state=Allocated; for a label of that name, labels.state=VALUE
  counters.KEY.minCount=N, and maxCount, minAvailable, maxAvailable
  lists.KEY.containsValue=VALUE, and minAvailable, maxAvailable`

// Each of these matches a condition at the start of a text, with its comma. They follow Kubernetes's label selectors.
var (
	membership = regexp.MustCompile(`^\s*([^\s=!(),]+)\s+(?i:(in|notin))\s*\(([^()]*)\)\s*(?:,|$)`)
	comparison = regexp.MustCompile(`^\s*([^\s=,!<>][^=,!<>]*?)\s*(!=|==|=)\s*([^,]*?)\s*(?:,|$)`)
	existence  = regexp.MustCompile(`^\s*(!?)\s*([^\s=!(),<>]+)\s*(?:,|$)`)
)

// selectorsFlag collects selectors as selectorHelp describes them.
type selectorsFlag []api.Selector

func (f *selectorsFlag) Set(value string) (err error) {
	selector := api.Selector{Counters: map[string]api.CounterSelector{}, Lists: map[string]api.ListSelector{}}
	if strings.HasPrefix(strings.TrimSpace(value), "{") {
		err = json.Unmarshal([]byte(value), &selector, json.RejectUnknownMembers(true))
	} else {
		err = addConditions(&selector, value)
	}
	if err == nil {
		*f = append(*f, selector)
	}
	return err
}

func (*selectorsFlag) String() string { return "" }
func (*selectorsFlag) Type() string   { return "selector" }

func addConditions(selector *api.Selector, text string) error {
	given := map[string]bool{}
	for {
		c, rest, err := cutCondition(text)
		switch {
		case err != nil:
		case !c.isEquality:
			err = addExpression(selector, c.Expression)
		case given[c.Key]:
			err = fmt.Errorf("%s is given twice; for a second choice, give a second --selector", c.Key)
		default:
			given[c.Key] = true
			err = addEquality(selector, c.Key, c.Values[0])
		}
		if err != nil || rest == "" {
			return err
		}
		text = rest
	}
}

// condition is one part of a selector. Its key is as it was written.
type condition struct {
	api.Expression
	// isEquality is true for KEY=VALUE, the only form that is also for other things than labels.
	isEquality bool
}

func cutCondition(text string) (c condition, rest string, _ error) {
	if m := membership.FindStringSubmatch(text); m != nil {
		c.Key, c.Operator = m[1], api.In
		if strings.EqualFold(m[2], "notin") {
			c.Operator = api.NotIn
		}
		for value := range strings.SplitSeq(m[3], ",") {
			c.Values = append(c.Values, strings.TrimSpace(value))
		}
		return c, text[len(m[0]):], nil
	}
	if m := comparison.FindStringSubmatch(text); m != nil {
		return condition{api.Expression{Key: m[1], Operator: api.NotIn, Values: []string{m[3]}}, m[2] != "!="}, text[len(m[0]):], nil
	}
	if m := existence.FindStringSubmatch(text); m != nil {
		c.Key, c.Operator = m[2], api.Exists
		if m[1] == "!" {
			c.Operator = api.DoesNotExist
		}
		return c, text[len(m[0]):], nil
	}
	return c, "", noCondition(strconv.Quote(text))
}

func noCondition(text string) error { return fmt.Errorf("%s is no condition\n%s", text, selectorHelp) }

func addExpression(selector *api.Selector, e api.Expression) error {
	if e.Key == "state" || strings.HasPrefix(e.Key, "counters.") || strings.HasPrefix(e.Key, "lists.") {
		return fmt.Errorf("%s goes only with =\n%s", e.Key, selectorHelp)
	}
	e.Key = strings.TrimPrefix(e.Key, "labels.")
	selector.MatchExpressions = append(selector.MatchExpressions, e)
	return nil
}

func addEquality(selector *api.Selector, subject, want string) error {
	kind, rest, dotted := strings.Cut(subject, ".")
	// A key may have dots of its own.
	dot := strings.LastIndexByte(rest, '.')
	key, field := rest[:max(dot, 0)], strings.ToLower(rest[dot+1:])
	setBound := func(bounds map[string]*int64) (err error) {
		if key == "" || bounds[field] == nil {
			return noCondition(subject)
		}
		if *bounds[field], err = strconv.ParseInt(want, 10, 64); err != nil {
			return fmt.Errorf("%s must be a whole number", subject)
		}
		return nil
	}

	var err error
	switch {
	case subject == "state":
		selector.GameServerState = api.ServerState(want)
	case dotted && kind == "counters":
		c := selector.Counters[key]
		err = setBound(map[string]*int64{"mincount": &c.MinCount, "maxcount": &c.MaxCount, "minavailable": &c.MinAvailable, "maxavailable": &c.MaxAvailable})
		selector.Counters[key] = c
	case dotted && kind == "lists":
		l := selector.Lists[key]
		if field == "containsvalue" {
			l.ContainsValue = want
		} else {
			err = setBound(map[string]*int64{"minavailable": &l.MinAvailable, "maxavailable": &l.MaxAvailable})
		}
		selector.Lists[key] = l
	default:
		err = (*labelsFlag)(&selector.MatchLabels).Set(strings.TrimPrefix(subject, "labels.") + "=" + want)
	}
	return err
}
