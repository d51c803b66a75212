GO ?= go
LINTER := bin/tools/golangci-lint
LINTER_VERSION := v2.15.0

.PHONY: run build test lint bench clean

# Serves on 127.0.0.1:4770 with the data in ./portd-data. ARGS adds flags.
run: build
	bin/portd serve $(ARGS)

build:
	$(GO) build -o bin/portd ./cmd/portd

# RACE=1 turns on the race detector, which needs a C compiler. The tests build
# and start the binary, which Go's test cache cannot see, hence -count=1.
test:
	$(GO) test -count=1 $(if $(RACE),-race) ./...

lint: $(LINTER)-$(LINTER_VERSION)
	$(GO) vet ./...
	$< run
	cd bench/compare && $(GO) vet ./... && ../../$< run

$(LINTER)-$(LINTER_VERSION):
	GOBIN=$(abspath $(dir $@)) $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)
	mv $(LINTER) $@

# Measures each layer, then compares portd with its peers. ARGS adds flags to the comparison.
bench: build
	$(GO) test -run '^$$' -bench . ./bench
	cd bench/compare && $(GO) run . -portd ../../bin/portd $(ARGS)

clean:
	rm -rf bin
