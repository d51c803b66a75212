package sdk

import (
	"fmt"
	"os"

	"github.com/portd/portd/internal/node/supervisor"
)

// withSocketPath names the relay's socket through an open directory, since a socket's path may have only 107 bytes.
func withSocketPath(dir supervisor.Dir, use func(path string) error) error {
	opened, err := os.Open(string(dir))
	if err != nil {
		return err
	}
	defer opened.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", opened.Fd(), relaySocket))
}
