package page

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/portd/portd/internal/portdtest"
)

func TestThePageAsksForAToken(t *testing.T) {
	t.Parallel()
	tokens := filepath.Join(t.TempDir(), "tokens")
	portdtest.NoError(t, os.WriteFile(tokens, []byte("right read\n"), 0o600))
	page := open(t, portdtest.Serve(t, "--token-file", tokens), "")
	page.waitFor("body", "needs a token", "!7000-8000")
	page.press("wrong\r")
	page.waitFor("body", "does not know that token")
	page.press("right\r")
	page.waitFor("body", "7000-8000", "Live", "PORTD_TOKEN", "!needs a token")
	page.do(chromedp.Reload())
	page.waitFor("body", "7000-8000")
	page.enter("#forget")
	page.waitFor("body", "forgotten", "!7000-8000")
}
