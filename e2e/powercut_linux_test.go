package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/portd/portd/internal/portdtest"
)

// loopDisk is an ext4 file system in an image file.
type loopDisk struct {
	t                 *testing.T
	image, mountPoint string
}

func newLoopDisk(t *testing.T) *loopDisk {
	d := &loopDisk{t: t, image: filepath.Join(t.TempDir(), "disk.img"), mountPoint: t.TempDir()}
	if exit := d.run("mkfs.ext4", "-q", d.image, "512M"); exit.Code != 0 {
		t.Fatalf("mkfs.ext4: %s", exit.Stderr)
	}
	d.mount()
	t.Cleanup(func() { portdtest.NoError(t, unix.Unmount(d.mountPoint, unix.MNT_DETACH)) })
	return d
}

func (d *loopDisk) run(program string, args ...string) portdtest.Exit {
	return portdtest.Command{Program: portdtest.Program(d.t, program), Args: args}.Start(d.t).Wait()
}

func (d *loopDisk) mount() {
	if exit := d.run("mount", "-o", "loop", d.image, d.mountPoint); exit.Code != 0 {
		portdtest.Lacks(d.t, "a loop device, and the right to mount it, which root has: %s", exit.Stderr)
	}
}

// cutPower loses all that has not reached the image, and mounts what has.
func (d *loopDisk) cutPower() {
	// EXT4_IOC_SHUTDOWN with EXT4_GOING_FLAGS_NOLOGFLUSH stops the file system
	// at once. It writes neither its dirty pages nor its journal.
	const shutDown, withoutFlush = 0x8004587d, 2
	root := must(os.Open(d.mountPoint))(d.t)
	portdtest.NoError(d.t, unix.IoctlSetPointerInt(int(root.Fd()), shutDown, withoutFlush))
	portdtest.NoError(d.t, root.Close())
	// Another test's child may have the directory open until it has called exec.
	portdtest.Eventually(d.t, func() error { return unix.Unmount(d.mountPoint, 0) })

	// A mount namespace that was made meanwhile, as by ip netns exec, keeps the stopped
	// file system alive. To mount the same image would return that one.
	stopped := d.image
	d.image = filepath.Join(d.t.TempDir(), "disk.img")
	if exit := d.run("cp", "--sparse=always", stopped, d.image); exit.Code != 0 {
		d.t.Fatalf("cp: %s", exit.Stderr)
	}
	portdtest.NoError(d.t, os.Remove(stopped))
	d.mount()
}

func TestPowerCutsLoseNoAnsweredWrite(t *testing.T) {
	t.Parallel()
	disk, promises := newLoopDisk(t), newLedger(t)
	m := portdtest.NewMember(t, "--shards", "2")
	m.DataDir = filepath.Join(disk.mountPoint, "data")
	m.Restart()

	unsynced := filepath.Join(disk.mountPoint, "unsynced")
	for round := 0; round < 10 && !t.Failed(); round++ {
		interruptLoad(t, m, promises, m.Kill)
		portdtest.NoError(t, os.WriteFile(unsynced, []byte("lost"), 0o600))
		disk.cutPower()
		if left, _ := os.ReadFile(unsynced); string(left) == "lost" {
			t.Fatal("a write that was never synced outlived the cut, so the cut proves nothing")
		}
		m.Restart()
		promises.audit(must(m.Leases(""))(t))
	}
	portdtest.NoError(t, m.Verify())
}
