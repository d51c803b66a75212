package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

var (
	fencedBlock  = regexp.MustCompile("(?ms)^```.*?^```$")
	markdownLink = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^a-z0-9_ -]`)
)

// readProse returns a Markdown file without its code blocks.
func readProse(t *testing.T, page string) string {
	t.Helper()
	return fencedBlock.ReplaceAllString(string(portdtest.Must(os.ReadFile(page))(t)), "")
}

// anchorsOf returns the anchors that GitHub gives the headings of a page.
func anchorsOf(t *testing.T, page string) []string {
	t.Helper()
	var anchors []string
	for _, match := range heading.FindAllStringSubmatch(readProse(t, page), -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestLinksInTheManualLeadToFilesAndHeadings(t *testing.T) {
	t.Parallel()
	pages := portdtest.Must(filepath.Glob("../docs/*.md"))(t)
	pages = append(pages, "../README.md", "../CHANGELOG.md", "../CONTRIBUTING.md")

	for _, page := range pages {
		for _, match := range markdownLink.FindAllStringSubmatch(readProse(t, page), -1) {
			link := match[1]
			if strings.Contains(link, "://") {
				continue
			}
			path, anchor, _ := strings.Cut(link, "#")
			target := page
			if path != "" {
				target = filepath.Join(filepath.Dir(page), path)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
			} else if anchor != "" && !slices.Contains(anchorsOf(t, target), anchor) {
				t.Errorf("%s links to %s, but %s has no such heading", page, link, target)
			}
		}
	}
}
