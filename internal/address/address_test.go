package address

import "testing"

func TestParse(t *testing.T) {
	for _, c := range []struct {
		addr          string
		useTLS        bool
		url, hostPort string
	}{
		{"portd:7600", false, "http://portd:7600", "portd:7600"},
		{" portd:7600/ ", true, "https://portd:7600", "portd:7600"},
		{"portd", true, "https://portd", "portd:443"},
		{"http://portd/prefix/", true, "http://portd/prefix", "portd:80"},
		{"https://[::1]:7600", false, "https://[::1]:7600", "[::1]:7600"},
	} {
		u, err := Parse(c.addr, c.useTLS)
		if err != nil {
			t.Errorf("Parse(%q, %v): %v", c.addr, c.useTLS, err)
		} else if u.String() != c.url || HostPort(u) != c.hostPort {
			t.Errorf("Parse(%q, %v) = %s at %s, want %s at %s", c.addr, c.useTLS, u, HostPort(u), c.url, c.hostPort)
		}
	}
}

func TestParseRefusesWhatIsNoAddress(t *testing.T) {
	for _, addr := range []string{"", ":7600", "ftp://portd", "portd:port", "two words"} {
		if u, err := Parse(addr, false); err == nil {
			t.Errorf("Parse(%q) = %s, want an error", addr, u)
		}
	}
}
