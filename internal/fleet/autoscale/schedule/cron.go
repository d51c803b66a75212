package schedule

import (
	"slices"
	"strconv"
	"strings"

	cron "github.com/netresearch/go-cron"
)

// Agones reads schedules with robfig/cron. The library here is a stricter fork of it, which
// handles changes to summer time. This file rewrites what the two would read differently.

// cronParser fires if either day field matches, when both are given, as cron does.
var cronParser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom)

var descriptors = map[string]string{
	"@hourly":   "0 * * * *",
	"@daily":    "0 0 * * *",
	"@midnight": "0 0 * * *",
	"@weekly":   "0 0 * * 0",
	"@monthly":  "0 0 1 * *",
	"@yearly":   "0 0 1 1 *",
	"@annually": "0 0 1 1 *",
}

// firstValues has the least value of each field.
var firstValues = []string{"0", "0", "1", "1", "0"}

const (
	dayOfWeek = 4
	// maxItems is more than a field has values. A longer list is left as it is, since each item takes a parse.
	maxItems = 100
)

// plainFields returns the fields of an expression as cronParser takes them. Mistakes stay as they are.
func plainFields(expression string) []string {
	if spelt, found := descriptors[strings.ToLower(strings.TrimSpace(expression))]; found {
		expression = spelt
	}
	fields := strings.Fields(expression)
	if len(fields) != len(firstValues) {
		return fields
	}
	for i, field := range fields {
		if strings.Count(field, ",") > maxItems {
			continue
		}
		items := strings.Split(field, ",")
		for j, item := range items {
			items[j] = plainItem(i, item)
		}
		fields[i] = strings.Join(items, ",")
	}
	return fields
}

func plainItem(field int, item string) string {
	span, stepText, _ := strings.Cut(item, "/")
	step, err := strconv.Atoi(stepText)
	if err != nil || step < 1 || !isValid(field, span) {
		return item
	}
	first, _, hasEnd := strings.Cut(span, "-")
	if first == "*" || first == "?" {
		first = firstValues[field]
	} else if field == dayOfWeek && !hasEnd && first != "7" {
		// The fork's week goes on to 7, so 1/2 would fire on Sundays too.
		item = first + "-6/" + stepText
	}
	if !isValid(field, item) {
		// The step passes the end of the span at once, as in */60.
		return first
	}
	return item
}

func isValid(field int, item string) bool {
	fields := slices.Repeat([]string{"*"}, len(firstValues))
	fields[field] = item
	_, err := cronParser.Parse(strings.Join(fields, " "))
	return err == nil
}
