package cli

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func setAll(values []string) (flag rangesFlag, err error) {
	for _, value := range values {
		err = errors.Join(err, flag.Set(value))
	}
	return flag, err
}

func TestRangesFlag(t *testing.T) {
	two := rangesFlag{{Name: "a", Ports: "1-5,9"}, {Name: "b", Ports: "7"}}
	for _, test := range []struct {
		values []string
		want   rangesFlag
	}{
		{[]string{"default=7000-8000"}, rangesFlag{{Name: "default", Ports: "7000-8000"}}},
		{[]string{" Voice = 9, 1 - 5,6 "}, rangesFlag{{Name: "voice", Ports: "1-6,9"}}},
		{[]string{"a=1,2=3"}, rangesFlag{{Name: "a", Ports: "1"}, {Name: "2", Ports: "3"}}},
		{[]string{"a=1-5,9", "b=7"}, two},
		{[]string{"a=1-5,9,b=7"}, two},
		{[]string{"a=1-5, 9 b=7"}, two},
		{[]string{"a=1-5,9; b = 7;"}, two},
		{[]string{"a=1-5,9\r\nb=7\r\n"}, two},
	} {
		got, err := setAll(test.values)
		if diff := cmp.Diff(test.want, got); err != nil || diff != "" {
			t.Errorf("%q: error %v (-want +got):\n%s", test.values, err, diff)
		}
	}
}

func TestRangesFlagRefusals(t *testing.T) {
	for _, test := range []struct {
		values []string
		says   string
	}{
		{[]string{""}, "NAME=PORTS"},
		{[]string{"7000-8000"}, "NAME=PORTS"},
		{[]string{"a=1;2"}, "NAME=PORTS"},
		{[]string{"=1"}, "name is required"},
		{[]string{"a/b=1"}, `"a/b"`},
		{[]string{"a="}, "ports is required"},
		{[]string{"a=0"}, `"0"`},
		{[]string{"a=1-65536"}, `"1-65536"`},
		{[]string{"a=1 2"}, `"1 2"`},
		{[]string{"a=9-1"}, "backwards"},
		{[]string{"a=1,A=2"}, "given twice"},
		{[]string{"a=1", "a=2"}, "given twice"},
	} {
		if _, err := setAll(test.values); err == nil || !strings.Contains(err.Error(), test.says) {
			t.Errorf("%q: got the error %v, want one with %s", test.values, err, test.says)
		}
	}
}
