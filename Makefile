GO ?= go

.PHONY: run build test lint bench clean

## run: serve on 127.0.0.1:4770, with the data in ./portd-data
run: build
	bin/portd serve $(ARGS)

## build: write bin/portd
build:
	$(GO) build -o bin/portd ./cmd/portd

## test: run every test
test:
	$(GO) test ./...

## bench: compare portd with Redis, etcd and a bare HTTP server
bench: build
	cd bench/compare && $(GO) run . -portd ../../bin/portd $(ARGS)

clean:
	rm -rf bin
