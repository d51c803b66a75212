package nginx

import (
	"errors"
	"maps"
	"time"
)

// work takes the changes, and keeps nginx running, until the provider is closed.
func (p *Provider) work() {
	defer close(p.closed)
	check := time.NewTicker(checkEvery)
	defer check.Stop()
	for {
		select {
		case <-p.closing:
			return
		case first := <-p.changes:
			batch := []change{first}
			for range len(p.changes) {
				batch = append(batch, <-p.changes)
			}
			p.apply(batch)
		case <-check.C:
			p.process.noteLostWorkers()
			if err := p.process.rotateLogs(); err != nil {
				p.Log.Warn("cannot rotate nginx's logs", "error", err)
			}
			if p.process.lacksWorkers || !p.process.alive() {
				if _, err := p.serve(p.state.Sites); err != nil {
					p.Log.Error("nginx has ended or lacks workers, and another try failed", "error", err)
				}
			}
		}
	}
}

// apply halves a batch that nginx refuses, until the change at fault is alone.
func (p *Provider) apply(batch []change) {
	sites := map[string]site{}
	maps.Copy(sites, p.state.Sites)
	for _, c := range batch {
		delete(sites, c.name)
		if c.site != nil {
			sites[c.name] = *c.site
		}
	}
	problems, err := p.serve(sites)
	if errors.Is(err, errRefused) && len(batch) > 1 {
		p.apply(batch[:len(batch)/2])
		p.apply(batch[len(batch)/2:])
		return
	}
	for _, c := range batch {
		if err != nil {
			c.done <- outcome{err: err}
		} else {
			c.done <- outcome{applied: true, listening: len(problems[c.name]) < len(sites[c.name].Ports), err: errors.Join(problems[c.name]...)}
		}
	}
}

// serve makes nginx serve the sites, and returns an error for each port that it
// leaves out. If it fails as a whole, the sites from before stay.
func (p *Provider) serve(sites map[string]site) (problems map[string][]error, _ error) {
	running, bound := p.process.alive(), p.state.Owners
	if !running {
		// The workers of a killed master would keep its ports.
		if err := p.process.stop(); err != nil {
			return nil, err
		}
	}
	next := state{Sites: sites}
	next.Owners, problems = assignListeners(sites, bound, func(l listener) error {
		err := l.probe()
		if !running || bound[l] == "" || !inUse(err) {
			return err
		}
		return nil
	})

	if config := render(p.process.module, p.Drain, next); !running || !p.process.has(config) {
		if ended := p.process.endOldestWorkers(p.KeptWorkers); ended > 0 {
			p.Log.Warn("nginx has too many old workers, so the oldest end early, with their connections", "ended", ended)
		}
		if err := p.process.load(config, running); err != nil {
			return nil, err
		}
		p.Log.Info("nginx has a new configuration", "services", len(sites), "ports", len(next.Owners), "started", !running)
		if running {
			awaitClosed(bound, next.Owners)
		}
	}
	if err := next.store(p.Dir); err != nil {
		p.Log.Warn("cannot record what is served", "error", err)
	}
	p.state = next
	return problems, nil
}
