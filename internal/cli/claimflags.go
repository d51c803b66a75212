package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/portd/portd/api"
)

// addEditFlags adds the flags that a claim and a change to a server share.
func addEditFlags(flags *pflag.FlagSet, labels *api.Labels, annotations *map[string]string,
	counters *map[string]api.CounterChange, lists *map[string]api.ListChange,
) {
	flags.VarP((*labelsFlag)(labels), "label", "l", "a label to give the server; repeatable")
	flags.Var((*labelsFlag)(annotations), "annotation", "an annotation to give the server; repeatable")
	flags.Var((*countersFlag)(counters), "counter", "set one of the server's counters to N, or change it by +N or -N; repeatable")
	flags.Var((*listsFlag)(lists), "list", "add a value to one of the server's lists; repeatable")
}

// prioritiesFlag collects counters.KEY and lists.KEY, each with an optional =ORDER.
type prioritiesFlag []api.Priority

func (f *prioritiesFlag) Set(value string) error {
	subject, order, _ := strings.Cut(value, "=")
	kind, key, _ := strings.Cut(subject, ".")
	priority := api.Priority{Type: map[string]api.PriorityType{"counters": api.ByCounter, "lists": api.ByList}[kind], Key: key, Order: api.Order(order)}
	if priority.Type == "" || key == "" {
		return errors.New("write counters.KEY or lists.KEY, and add =Descending for the server with most room first")
	}
	*f = append(*f, priority)
	return nil
}

func (*prioritiesFlag) String() string { return "" }
func (*prioritiesFlag) Type() string   { return "priority" }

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
