package agones

import (
	"cmp"
	"testing"
)

func TestEnumsAreReadAfterAnUnknownFieldThatRepeats(t *testing.T) {
	request := &AllocationRequest{}
	body, err := FoldEnums([]byte(`{"note":1,"note":2,"scheduling":"distributed"}`), request.ProtoReflect().Descriptor())
	if err = cmp.Or(err, Unmarshal(body, request)); err != nil || request.Scheduling != AllocationRequest_Distributed {
		t.Errorf("got %v and the error %v", request, err)
	}
}
