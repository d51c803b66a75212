package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Span is the ports from First to Last, both included.
type Span struct {
	First, Last uint16
}

// PortList is a set of ports as ascending spans that neither overlap nor touch.
type PortList []Span

// ParsePortList reads a list such as "22, 7000-8000", and sorts and merges it.
// Blank text is the empty list.
func ParsePortList(text string) (PortList, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	if strings.Count(text, ",") >= MaxSpans {
		return nil, fmt.Errorf("it has more than %d spans", MaxSpans)
	}
	var list PortList
	for item := range strings.SplitSeq(text, ",") {
		span, err := parseSpan(item)
		if err != nil {
			return nil, err
		}
		list = append(list, span)
	}
	slices.SortFunc(list, func(a, b Span) int { return cmp.Compare(a.First, b.First) })

	merged := list[:1]
	for _, span := range list[1:] {
		if last := &merged[len(merged)-1]; span.First-1 <= last.Last {
			last.Last = max(last.Last, span.Last)
		} else {
			merged = append(merged, span)
		}
	}
	return merged, nil
}

func parseSpan(text string) (Span, error) {
	if strings.TrimSpace(text) == "" {
		return Span{}, errors.New("it has a comma too many")
	}
	low, high, isSpan := strings.Cut(text, "-")
	if !isSpan {
		high = low
	}
	first, firstErr := ParsePort(strings.TrimSpace(low))
	last, lastErr := ParsePort(strings.TrimSpace(high))
	if firstErr != nil || lastErr != nil {
		return Span{}, fmt.Errorf("%.64q is neither a port from 1 to %d nor a span such as 7000-8000", text, MaxPort)
	}
	if first > last {
		return Span{}, fmt.Errorf("%d-%d runs backwards", first, last)
	}
	return Span{first, last}, nil
}

// ParsePort reads one port number.
func ParsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%.64q is not a port from 1 to %d", text, MaxPort)
	}
	return uint16(port), nil
}

// String returns the list as the API spells it: "22,7000-8000".
func (l PortList) String() string {
	items := make([]string, len(l))
	for i, span := range l {
		items[i] = strconv.Itoa(int(span.First))
		if span.Last != span.First {
			items[i] += "-" + strconv.Itoa(int(span.Last))
		}
	}
	return strings.Join(items, ",")
}

// normalizePortList returns the canonical spelling of the list in a field.
func normalizePortList(field, text string) (string, *Error) {
	list, err := ParsePortList(text)
	if err != nil {
		return "", Invalidf(field, "is not a port list: %v", err)
	}
	return list.String(), nil
}
