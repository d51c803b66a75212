package bitmap_test

import (
	"fmt"

	"github.com/portd/portd/bitmap"
)

func Example() {
	var held bitmap.Set
	held.Add(bitmap.Span{First: 7000, Last: 7000})

	evenPair := bitmap.Search{Spans: []bitmap.Span{{First: 7000, Last: 7004}}, Count: 2, Align: 2}
	fmt.Println(held.ClaimNext(evenPair))
	fmt.Println(held.ClaimNext(evenPair))
	// Output:
	// {7002 7003} true
	// {0 0} false
}
