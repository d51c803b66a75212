package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/portd/portd/api"
)

const selectorHelp = `A selector is the API's JSON, or conditions with commas between them:
  LABEL=VALUE, or labels.LABEL=VALUE
  state=Ready or state=Allocated
  counters.KEY.minCount=N, and maxCount, minAvailable, maxAvailable
  lists.KEY.containsValue=VALUE, and minAvailable, maxAvailable`

// selectorsFlag collects selectors as selectorHelp describes them.
type selectorsFlag []api.Selector

func (f *selectorsFlag) Set(value string) error {
	selector := api.Selector{Counters: map[string]api.CounterSelector{}, Lists: map[string]api.ListSelector{}}
	if strings.HasPrefix(strings.TrimSpace(value), "{") {
		if err := json.Unmarshal([]byte(value), &selector, json.RejectUnknownMembers(true)); err != nil {
			return err
		}
		*f = append(*f, selector)
		return nil
	}
	given := map[string]bool{}
	for condition := range strings.SplitSeq(value, ",") {
		subject, want, err := cutPair(strings.TrimSpace(condition))
		if err != nil {
			return err
		} else if given[subject] {
			return fmt.Errorf("%s is given twice; for a second choice, give a second --selector", subject)
		}
		given[subject] = true
		if err := addCondition(&selector, subject, want); err != nil {
			return err
		}
	}
	*f = append(*f, selector)
	return nil
}

func addCondition(selector *api.Selector, subject, want string) error {
	kind, rest, dotted := strings.Cut(subject, ".")
	// A key may have dots of its own.
	dot := strings.LastIndexByte(rest, '.')
	key, field := rest[:max(dot, 0)], strings.ToLower(rest[dot+1:])
	setBound := func(bounds map[string]*int64) (err error) {
		if key == "" || bounds[field] == nil {
			return fmt.Errorf("%s is no condition\n%s", subject, selectorHelp)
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

func (*selectorsFlag) String() string { return "" }
func (*selectorsFlag) Type() string   { return "selector" }

// countersFlag collects KEY=N, KEY=+N and KEY=-N.
type countersFlag map[string]api.CounterChange

func (f *countersFlag) Set(pair string) error {
	key, text, err := cutPair(pair)
	if err != nil {
		return err
	}
	if _, repeated := (*f)[key]; repeated {
		return fmt.Errorf("the counter %q is given twice", key)
	}
	var change api.CounterChange
	number, err := strconv.ParseInt(text, 10, 64)
	switch {
	case err != nil:
		return errors.New("write KEY=N, KEY=+N or KEY=-N, with a whole number")
	case text[0] == '+':
		change = api.CounterChange{Action: api.Increment, Amount: &number}
	case text[0] == '-':
		change = api.CounterChange{Action: api.Decrement, Amount: new(-number)}
	default:
		change.Count = &number
	}
	if *f == nil {
		*f = countersFlag{}
	}
	(*f)[key] = change
	return nil
}

func (*countersFlag) String() string { return "" }
func (*countersFlag) Type() string   { return "KEY=[+|-]N" }

// listsFlag collects KEY=VALUE, with a key as often as it has values to add.
type listsFlag map[string]api.ListChange

func (f *listsFlag) Set(pair string) error {
	key, value, err := cutPair(pair)
	if err != nil {
		return err
	}
	if *f == nil {
		*f = listsFlag{}
	}
	(*f)[key] = api.ListChange{AddValues: append((*f)[key].AddValues, value)}
	return nil
}

func (*listsFlag) String() string { return "" }
func (*listsFlag) Type() string   { return "KEY=VALUE" }
