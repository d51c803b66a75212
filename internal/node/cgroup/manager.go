package cgroup

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// A CPU limit is a quota of microseconds in each period.
const (
	cpuPeriod    = 100_000
	leastQuota   = 1_000
	mostMilliCPU = 1 << 30
)

// Limits are those of one server. Zero is no limit.
type Limits struct{ MilliCPU, MemoryBytes int64 }

// Manager makes and finds the groups of one agent's servers. It is safe for concurrent use.
type Manager struct {
	proc string
	// prefix sets the groups apart from those of other agents in the same cgroup.
	prefix   string
	creating sync.Mutex
}

// NewManager returns the manager for an owner, which no other agent on the machine may have.
func NewManager(owner string) *Manager {
	sum := sha256.Sum256([]byte(owner))
	return &Manager{proc: "/proc/self", prefix: fmt.Sprintf("portd-%x-", sum[:4])}
}

// Create makes a server's group. An error says which limits cannot be enforced, and the group
// then has the others.
func (m *Manager) Create(name string, limits Limits) (g Group, err error) {
	m.creating.Lock()
	defer m.creating.Unlock()
	add := func(controller string, limit func(Dir, int64) error, amount int64) {
		if amount <= 0 {
			return
		}
		d, failure := m.create(name, controller)
		if failure == nil {
			failure = limit(d, amount)
		}
		if d.Path != "" && !slices.Contains(g, d) {
			g = append(g, d)
		}
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", controller, failure))
		}
	}
	add(memoryController, Dir.limitMemory, limits.MemoryBytes)
	add(cpuController, Dir.limitCPU, limits.MilliCPU)
	return g, err
}

func (m *Manager) create(name, controller string) (Dir, error) {
	parent, err := own(m.proc, controller)
	if err == nil && parent.V2 {
		err = parent.enable(controller)
	}
	if err != nil {
		return Dir{}, err
	}
	d := parent.child(m.prefix + name)
	if err := d.create(); err != nil {
		return Dir{}, err
	}
	return d, nil
}

// limitMemory also keeps the group out of swap, where it could pass its limit. A kernel may lack
// the files for that.
func (d Dir) limitMemory(bytes int64) error {
	limit := strconv.FormatInt(bytes, 10)
	if d.V2 {
		_ = d.write("memory.swap.max", "0")
		_ = d.write("memory.oom.group", "1")
		return d.write("memory.max", limit)
	}
	err := d.write("memory.limit_in_bytes", limit)
	_ = d.write("memory.memsw.limit_in_bytes", limit)
	_ = d.write("memory.swappiness", "0")
	// A group inherits whether the kernel may kill its processes. Without that they would hang at the limit.
	_ = d.write("memory.oom_control", "0")
	return err
}

func (d Dir) limitCPU(milliCPU int64) error {
	quota := max(min(milliCPU, mostMilliCPU)*cpuPeriod/1000, leastQuota)
	if d.V2 {
		return d.write("cpu.max", fmt.Sprint(quota, " ", cpuPeriod))
	}
	err := cmp.Or(d.write("cpu.cfs_period_us", fmt.Sprint(cpuPeriod)), d.write("cpu.cfs_quota_us", fmt.Sprint(quota)))
	// Version 1 refuses a quota above that of a cgroup further up, which is then the stricter limit.
	if errors.Is(err, syscall.EINVAL) {
		return nil
	}
	return err
}

// Existing returns the groups that are there, by the names of their servers.
func (m *Manager) Existing() map[string]Group {
	groups := map[string]Group{}
	for _, controller := range []string{memoryController, cpuController} {
		parent, err := own(m.proc, controller)
		if err != nil {
			continue
		}
		entries, _ := os.ReadDir(parent.Path) // what cannot be listed was not made either
		for _, entry := range entries {
			d := parent.child(entry.Name())
			if name, ours := strings.CutPrefix(entry.Name(), m.prefix); ours && !slices.Contains(groups[name], d) {
				groups[name] = append(groups[name], d)
			}
		}
	}
	return groups
}
