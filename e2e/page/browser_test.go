package page

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/portd/portd/internal/portdtest"
)

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

// tab is a page that is open in Chromium.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func open(t *testing.T, m *portdtest.Member) tab {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(portdtest.Program(t, "chromium")), chromedp.DisableGPU, chromedp.WSURLReadTimeout(portdtest.Patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // it does not start as root otherwise
	}
	allocator, stopBrowser := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	t.Cleanup(func() { closeTab(); stopBrowser() })

	page := tab{t, ctx}
	page.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate("http://"+m.Addr+"/"))
	return page
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	portdtest.NoError(p.t, chromedp.Do(p.ctx, steps...))
}

func (p tab) press(keys string) { p.do(chromedp.KeyEvent(keys)) }

func (p tab) evaluate(expression string) string {
	p.t.Helper()
	return must(chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")")))(p.t)
}

func (p tab) text(selector string) string {
	return p.evaluate(fmt.Sprintf("document.querySelector(%q)?.innerText", selector))
}

// waitFor waits until an element shows each text, or for one that starts with "!" does not.
func (p tab) waitFor(selector string, texts ...string) {
	p.t.Helper()
	portdtest.Eventually(p.t, func() error {
		shown := p.text(selector)
		for _, text := range texts {
			if text, unwanted := strings.CutPrefix(text, "!"); strings.Contains(shown, text) == unwanted {
				return fmt.Errorf("%s is wrong about %q, and shows:\n%s", selector, text, shown)
			}
		}
		return nil
	})
}

// tabTo presses Tab until an element has the focus.
func (p tab) tabTo(selector string) {
	p.t.Helper()
	for range 200 {
		if p.evaluate(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			return
		}
		p.press("\t")
	}
	p.t.Fatalf("the keyboard does not reach %s", selector)
}

func (p tab) prefer(scheme string) {
	must(chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))(p.t)
}
