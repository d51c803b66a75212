package proctree

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func startSleep(t *testing.T, environment ...string) (*exec.Cmd, process) {
	t.Helper()
	command := exec.Command(portdtest.Program(t, "sleep"), "600")
	command.Env = environment
	portdtest.NoError(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	p, parent, runs := inspect(command.Process.Pid)
	if !runs || parent != os.Getpid() {
		t.Fatalf("a child runs: %t, with the parent %d", runs, parent)
	}
	return command, p
}

func endingSignal(command *exec.Cmd) syscall.Signal {
	_ = command.Wait()
	return command.ProcessState.Sys().(syscall.WaitStatus).Signal()
}

func TestIDsThatMeanMoreThanOneProcessNameNone(t *testing.T) {
	for _, pid := range []int{-2, -1, 0, 1} {
		if p, _, runs := inspect(pid); runs || (process{pid, p.startedAt}).runs() {
			t.Errorf("%d names a process", pid)
		}
	}
}

func TestProcessWithAReusedIDIsNotSignalled(t *testing.T) {
	command, p := startSleep(t)
	process{p.pid, p.startedAt - 1}.signal(syscall.SIGKILL)
	p.signal(syscall.SIGTERM)
	portdtest.Equal(t, "the signal that ended it", endingSignal(command), syscall.SIGTERM)
}

func TestEndingAMarkSparesOtherProcesses(t *testing.T) {
	mark := Mark(t.TempDir())
	marked, _ := startSleep(t, mark.variable())
	_, neighbour := startSleep(t, (mark + "2").variable())
	portdtest.Eventually(t, func() error {
		if !mark.Running("") {
			return os.ErrNotExist
		}
		return nil
	})
	mark.End("", 0)
	portdtest.Equal(t, "the mark runs", mark.Running(""), false)
	portdtest.Equal(t, "the signal that ended it", endingSignal(marked), syscall.SIGKILL)
	portdtest.Equal(t, "the neighbour runs", neighbour.runs(), true)
}

func TestAProcessListNamesOnlyTheProcessThatItWasMadeOf(t *testing.T) {
	_, p := startSleep(t)
	for line, want := range map[string]bool{
		fmt.Sprintln(bootID(), p.pid, p.startedAt):       true,
		fmt.Sprintln("another-boot", p.pid, p.startedAt): false,
		fmt.Sprintln(bootID(), p.pid, p.startedAt-1):     false,
		fmt.Sprint(bootID(), " ", p.pid):                 false,
	} {
		portdtest.Equal(t, line, Mark(t.TempDir()).Running(ProcessList(line)), want)
	}
}
