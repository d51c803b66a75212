package api

import (
	"cmp"
	"encoding/json"
	"errors"
	"math/big"
	"regexp"
	"strconv"
)

// Quantity is an amount in Kubernetes's spelling, such as "500m", "1.5" or "512Mi". In JSON it may also be a number.
type Quantity string

// UnmarshalJSON implements [json.Unmarshaler].
func (q *Quantity) UnmarshalJSON(data []byte) error {
	var number json.Number
	if json.Unmarshal(data, (*string)(q)) == nil {
		return nil
	}
	if json.Unmarshal(data, &number) != nil {
		return errors.New(`a quantity is a number, or a string such as "500m" or "512Mi"`)
	}
	*q = Quantity(number)
	return nil
}

// maxAmount bounds millicores and bytes, so that the sums over a node cannot overflow.
const maxAmount = 1 << 50

var (
	quantityPattern  = regexp.MustCompile(`^\+?([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})(?:([eE][+-]?[0-9]{1,2})|([KMGTPE]i|[mkMGTPE]))?$`)
	quantitySuffixes = map[string]string{
		"": "1", "m": "1e-3", "k": "1e3", "M": "1e6", "G": "1e9", "T": "1e12", "P": "1e15", "E": "1e18",
		"Ki": "1p10", "Mi": "1p20", "Gi": "1p30", "Ti": "1p40", "Pi": "1p50", "Ei": "1p60",
	}
)

// scaled returns the quantity times a factor, rounded up. An empty quantity is 0.
func (q Quantity) scaled(factor int64) (_ int64, valid bool) {
	if q == "" {
		return 0, true
	}
	parts := quantityPattern.FindStringSubmatch(string(q))
	if parts == nil {
		return 0, false
	}
	value, _ := new(big.Rat).SetString(parts[1] + parts[2])
	unit, _ := new(big.Rat).SetString(quantitySuffixes[parts[3]])
	value.Mul(value.Mul(value, unit), big.NewRat(factor, 1))
	if value.Cmp(big.NewRat(maxAmount, 1)) > 0 {
		return 0, false
	}
	whole := new(big.Int).Quo(value.Num(), value.Denom()).Int64()
	if !value.IsInt() {
		whole++
	}
	return whole, true
}

// Resources are amounts of a machine. An empty one is not given.
type Resources struct {
	// CPU counts cores.
	CPU Quantity `json:"cpu,omitzero"`
	// Memory counts bytes.
	Memory Quantity `json:"memory,omitzero"`
}

// Amounts are [Resources] as numbers.
type Amounts struct {
	MilliCPU    int64 `json:"milliCPU,omitzero"`
	MemoryBytes int64 `json:"memoryBytes,omitzero"`
}

// Amounts returns 0 for a quantity that is not given, or not valid.
func (r Resources) Amounts() (a Amounts) {
	a.MilliCPU, _ = r.CPU.scaled(1000)
	a.MemoryBytes, _ = r.Memory.scaled(1)
	return a
}

// Resources spells the amounts as Kubernetes would.
func (a Amounts) Resources() Resources {
	cpu := strconv.FormatInt(a.MilliCPU, 10) + "m"
	if a.MilliCPU%1000 == 0 {
		cpu = strconv.FormatInt(a.MilliCPU/1000, 10)
	}
	memory, suffix := a.MemoryBytes, ""
	for _, larger := range []string{"Ki", "Mi", "Gi", "Ti", "Pi"} {
		if memory == 0 || memory%1024 != 0 {
			break
		}
		memory, suffix = memory/1024, larger
	}
	return Resources{CPU: Quantity(cpu), Memory: Quantity(strconv.FormatInt(memory, 10) + suffix)}
}

func (r Resources) check() *Error {
	if _, valid := r.CPU.scaled(1000); !valid {
		return Invalidf("cpu", `%.64q must be a number of cores, such as "2", "0.5" or "500m"`, r.CPU)
	}
	if _, valid := r.Memory.scaled(1); !valid {
		return Invalidf("memory", `%.64q must be a number of bytes up to 1Pi, such as "512Mi", "2Gi" or "500M"`, r.Memory)
	}
	return nil
}

// ResourceRequirements are what one server needs of its machine.
type ResourceRequirements struct {
	// Requests count against the node's resources. Each defaults to its limit.
	Requests Resources `json:"requests,omitzero"`
	// Limits are enforced by an agent that has given its node resources.
	Limits Resources `json:"limits,omitzero"`
}

func (r *ResourceRequirements) normalize() *Error {
	if err := cmp.Or(r.Requests.check().within("requests"), r.Limits.check().within("limits")); err != nil {
		return err
	}
	r.Requests = Resources{CPU: cmp.Or(r.Requests.CPU, r.Limits.CPU), Memory: cmp.Or(r.Requests.Memory, r.Limits.Memory)}
	switch requests, limits := r.Requests.Amounts(), r.Limits.Amounts(); {
	case limits.MilliCPU > 0 && requests.MilliCPU > limits.MilliCPU:
		return Invalidf("requests.cpu", "%s is more than the limit, %s", r.Requests.CPU, r.Limits.CPU)
	case limits.MemoryBytes > 0 && requests.MemoryBytes > limits.MemoryBytes:
		return Invalidf("requests.memory", "%s is more than the limit, %s", r.Requests.Memory, r.Limits.Memory)
	default:
		return nil
	}
}
