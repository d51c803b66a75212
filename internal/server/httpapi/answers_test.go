package httpapi

import (
	"testing"
	"time"

	"github.com/portd/portd/api"
	"github.com/portd/portd/internal/portdtest"
)

func TestAFullBudgetRefusesReadsUntilClientsHaveStoppedReading(t *testing.T) {
	var all answers
	var admitted []*answer
	var aborted []int
	now := time.Now()
	for i := range answerBudget / maxCharge {
		admitted = append(admitted, portdtest.Must(all.admit(now, 10*answerBudget, func() { aborted = append(aborted, i) }))(t))
	}
	portdtest.Fails(t, portdtest.ErrorOf(all.admit(now.Add(readerTimeout/2), 1, nil)), api.ErrOverloaded)

	now = now.Add(2 * readerTimeout)
	all.progress(now, admitted[0])
	portdtest.Equal(t, "the room", all.room(now), answerBudget/2)
	portdtest.Equal(t, "the aborted", aborted, []int{1, 2})

	for _, a := range admitted {
		all.progress(now, a)
		all.release(a)
	}
	portdtest.Equal(t, "the room at the end", all.room(now), answerBudget)
}

func TestAnswersToWritesAreNeverRefusedAndStayBounded(t *testing.T) {
	var all answers
	now, aborted := time.Now(), 0
	for range 20 {
		all.force(now, maxCharge, func() { aborted++ })
	}
	portdtest.Equal(t, "the bytes held", all.held, 2*answerBudget+maxCharge)
	portdtest.Equal(t, "the aborted", aborted, 20-all.held/maxCharge)
}
