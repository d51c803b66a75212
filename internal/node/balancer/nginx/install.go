package nginx

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const streamModule = "ngx_stream_module.so"

// findProgram also looks in /usr/sbin, which only root has on its PATH.
func findProgram(given string) (string, error) {
	path, err := exec.LookPath(cmp.Or(given, "nginx"))
	if err != nil && given == "" {
		if path, err = exec.LookPath("/usr/sbin/nginx"); err != nil {
			return "", errors.New("nginx is not installed; Debian has it in the packages nginx and libnginx-mod-stream")
		}
	}
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

// findModule returns the path of the stream module, given what nginx -V prints, or "" if it is built in.
func findModule(version string) (string, error) {
	prefix, modules := "/usr/local/nginx", "modules"
	for _, option := range strings.Fields(version) {
		name, value, _ := strings.Cut(option, "=")
		switch {
		case option == "--with-stream":
			return "", nil
		case name == "--prefix":
			prefix = value
		case name == "--modules-path":
			modules = value
		}
	}
	if !filepath.IsAbs(modules) {
		modules = filepath.Join(prefix, modules)
	}
	path := filepath.Join(modules, streamModule)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("nginx lacks its stream module, which Debian has in the package libnginx-mod-stream: %w", err)
	}
	return path, nil
}
