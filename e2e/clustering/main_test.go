package clustering

import (
	"testing"

	"github.com/portd/portd/internal/portdtest"
)

func TestMain(m *testing.M) { portdtest.RunCrowded(m, 2) }
