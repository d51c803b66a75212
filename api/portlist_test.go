package api_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/portd/portd/api"
)

var canonicalLists = map[string]string{
	"":                              "",
	" ":                             "",
	"7000-8000, 22":                 "22,7000-8000",
	" 1 - 3 ":                       "1-3",
	"5-5":                           "5",
	"1,2,4":                         "1-2,4",
	"1-10,3-4,11":                   "1-11",
	"65535,1-65535":                 "1-65535",
	strings.Repeat("1,", 255) + "1": "1",
}

var malformedLists = []string{
	"0", "0-5", "65536", "1-65536", "-1", "1-", "+1", "5-4", "1-2-3", "1,", ",1", "1,,2", "1 2", "http", "0x10", "1_0",
	strings.Repeat("1,", 256) + "1",
}

func TestParsePortList(t *testing.T) {
	for given, want := range canonicalLists {
		if list, err := api.ParsePortList(given); err != nil || list.String() != want {
			t.Errorf("ParsePortList(%q) = %q, %v; want %q", given, list, err, want)
		}
	}
	for _, given := range malformedLists {
		if list, err := api.ParsePortList(given); err == nil {
			t.Errorf("ParsePortList(%q) = %q, want an error", given, list)
		}
	}
}

func TestRangeNormalize(t *testing.T) {
	voice := api.Range{Name: "Voice", Ports: "30, 10-20"}
	if err := voice.Normalize(); err != nil || voice != (api.Range{Name: "voice", Ports: "10-20,30"}) {
		t.Errorf("got %+v, %v", voice, err)
	}
	checkFault(t, (&api.Range{Ports: "1"}).Normalize(), "name")
	checkFault(t, (&api.Range{Name: "a", Ports: " "}).Normalize(), "ports")
	checkFault(t, (&api.Range{Name: "a", Ports: "2-1"}).Normalize(), "ports")
}

// naiveParse marks the ports of a well-formed list one by one, and reads the runs back.
func naiveParse(t *testing.T, given string) api.PortList {
	t.Helper()
	var listed [api.MaxPort + 1]bool
	for item := range strings.SplitSeq(given, ",") {
		var ends []int
		for _, digits := range strings.Fields(strings.ReplaceAll(item, "-", " ")) {
			end, err := strconv.Atoi(digits)
			if err != nil || end < 1 || end > api.MaxPort {
				t.Fatalf("%q was accepted as a port", digits)
			}
			ends = append(ends, end)
		}
		if len(ends) > 0 {
			for port := ends[0]; port <= ends[len(ends)-1]; port++ {
				listed[port] = true
			}
		}
	}
	var list api.PortList
	for port := 1; port <= api.MaxPort; port++ {
		if listed[port] && !listed[port-1] {
			list = append(list, api.Span{First: uint16(port)})
		}
		if listed[port] {
			list[len(list)-1].Last = uint16(port)
		}
	}
	return list
}

func FuzzParsePortList(f *testing.F) {
	for given := range canonicalLists {
		f.Add(given)
	}
	for _, given := range malformedLists {
		f.Add(given)
	}
	f.Fuzz(func(t *testing.T, given string) {
		list, err := api.ParsePortList(given)
		if err != nil {
			return
		}
		if want := naiveParse(t, given); !slices.Equal(list, want) {
			t.Fatalf("got %v, want %v", list, want)
		}
		if again, err := api.ParsePortList(list.String()); err != nil || !slices.Equal(again, list) {
			t.Fatalf("%v came back as %v, %v", list, again, err)
		}
	})
}
