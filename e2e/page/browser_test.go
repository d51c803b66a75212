package page

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/portd/portd/internal/portdtest"
)

var screenshots = flag.String("screenshots", "", "write screenshots to this `directory`; overview-wide-light.png is docs/page.png")

// browser is the one Chromium of all tests. The first that needs it starts it.
var browser struct {
	once sync.Once
	ctx  context.Context
	stop func()
	err  error
}

func TestMain(m *testing.M) {
	portdtest.RunCrowded(m, 2)
	if browser.stop != nil {
		browser.stop()
	}
}

func startBrowser(program string) {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WSURLReadTimeout(portdtest.Patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // it does not start as root otherwise
	}
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stopBrowser := chromedp.NewContext(allocator)
	browser.ctx, browser.stop = ctx, func() { stopBrowser(); stopAllocator() }
	browser.err = chromedp.Do(ctx)
}

func must[A any](answer A, err error) func(testing.TB) A { return portdtest.Must(answer, err) }

// tab is the page of one member, open in Chromium.
type tab struct {
	t      *testing.T
	ctx    context.Context
	member *portdtest.Member
}

// open shows a member's page in a window of its own, since a tab in the background does not refresh.
func open(t *testing.T, m *portdtest.Member, query string) tab {
	program := portdtest.Program(t, "chromium")
	browser.once.Do(func() { startBrowser(program) })
	portdtest.NoError(t, browser.err)
	ctx, closeTab := chromedp.NewContext(browser.ctx, chromedp.WithNewWindow(true))
	t.Cleanup(closeTab)

	page := tab{t, ctx, m}
	page.do(chromedp.EmulateViewport(wide, 800))
	must(chromedp.Call(ctx, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true}))(t)
	page.visit(query)
	return page
}

// step runs a subtest in the same tab.
func (p tab) step(name string, test func(*testing.T, tab)) {
	p.t.Run(name, func(t *testing.T) { test(t, tab{t, p.ctx, p.member}) })
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	portdtest.NoError(p.t, chromedp.Do(p.ctx, steps...))
}

// visit loads the page anew, as a shared link does.
func (p tab) visit(query string) { p.do(chromedp.Navigate("http://" + p.member.Addr + "/?" + query)) }

// send calls the API of the tab's member. The request must be safe to repeat, as a leader may change.
func (p tab) send(method, path, body string) {
	p.t.Helper()
	p.eventually(func() error {
		err := must(p.member.Send(method, "/v1/"+path, body))(p.t).Err()
		if !portdtest.Unanswered(err) {
			portdtest.NoError(p.t, err)
		}
		return err
	})
}

func (p tab) evaluate(format string, args ...any) string {
	p.t.Helper()
	return must(chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")")))(p.t)
}

// eventually spares the browser most of the polls of [portdtest.Eventually].
func (p tab) eventually(check func() error) {
	p.t.Helper()
	portdtest.Eventually(p.t, func() error {
		err := check()
		if err != nil {
			time.Sleep(50 * time.Millisecond)
		}
		return err
	})
}

// waitUntil waits until an expression is true.
func (p tab) waitUntil(format string, args ...any) {
	p.t.Helper()
	p.eventually(func() error {
		if p.evaluate(format, args...) != "true" {
			return fmt.Errorf("it is not true that %s, and the page shows:\n%s", fmt.Sprintf(format, args...), p.text("body"))
		}
		return nil
	})
}

// text returns what an element shows, with one space for each run of white space.
func (p tab) text(selector string) string {
	p.t.Helper()
	return strings.Join(strings.Fields(p.evaluate(`[document.querySelector(%q)].map(e => e?.checkVisibility() ? e.innerText : "(not shown)")`, selector)), " ")
}

// waitFor waits until an element shows each text, or for one that starts with "!" does not.
func (p tab) waitFor(selector string, texts ...string) {
	p.t.Helper()
	p.eventually(func() error {
		shown := p.text(selector)
		for _, text := range texts {
			if text, unwanted := strings.CutPrefix(text, "!"); strings.Contains(shown, text) == unwanted {
				return fmt.Errorf("%s is wrong about %q, and shows:\n%s\nThe page shows:\n%s", selector, text, shown, p.text("body"))
			}
		}
		return nil
	})
}

func (p tab) showsNoGreen(selector string) {
	p.t.Helper()
	portdtest.Equal(p.t, "what is green in "+selector, p.evaluate(`[...document.querySelectorAll(%q)].map(e => e.innerText)`, selector+" .good"), "")
}

// row returns the selector of a table's row, or of a figure.
func row(panel, key string) string { return fmt.Sprintf("#%s [data-key='%s']", panel, key) }

func (p tab) press(keys string) { p.do(chromedp.KeyEvent(keys)) }

// tabTo presses Tab until an element has the focus.
func (p tab) tabTo(selector string) {
	p.t.Helper()
	p.waitUntil("!!document.querySelector(%q)", selector)
	for range 200 {
		if p.evaluate("document.activeElement.matches(%q)", selector) == "true" {
			return
		}
		p.press("\t")
	}
	p.t.Fatalf("the keyboard does not reach %s", selector)
}

// enter uses a link or a button by the keyboard.
func (p tab) enter(selector string) {
	p.t.Helper()
	p.tabTo(selector)
	p.press("\r")
}

// fill types over what a search field has.
func (p tab) fill(field, text string) {
	p.t.Helper()
	p.evaluate(`(input => { input.focus(); input.select() })(document.querySelector("input[name=%s]"))`, field)
	p.press("\b" + text)
}

func (p tab) prefer(scheme string) {
	must(chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))(p.t)
}

// The widths of a desktop's window and of a phone.
const wide, narrow = 1280, 360

// shoot saves the page wide and narrow, light and dark, if the flag asks for that.
func (p tab) shoot(name string) {
	if *screenshots == "" {
		return
	}
	for size, width := range map[string]int64{"wide": wide, "narrow": narrow} {
		p.do(chromedp.EmulateViewport(width, 800))
		p.evaluate("scrollTo(0, 0)")
		for _, scheme := range []string{"dark", "light"} {
			p.prefer(scheme)
			picture := must(chromedp.Run(p.ctx, chromedp.FullScreenshot(100)))(p.t)
			portdtest.NoError(p.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+size+"-"+scheme+".png"), picture, 0o600))
		}
	}
	p.do(chromedp.EmulateViewport(wide, 800))
}
