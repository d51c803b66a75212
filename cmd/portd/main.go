// Command portd hands out network ports on many machines.
package main

import (
	"os"

	"github.com/portd/portd/internal/cli"
)

func main() { os.Exit(cli.Main()) }
