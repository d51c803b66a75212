package faults

// load is all the clients of a round.
type load struct {
	*round
	workload *workload
	// agents go on after the clients have stopped, as a cluster needs them to settle.
	clients, agents *group
	followers       *followers
	// upgrading says that writes of placements and services may be refused.
	upgrading bool
}

// startLoad returns once the servers that must outlast the round have been claimed.
func (r *round) startLoad() *load {
	r.t.Helper()
	l := r.startFleet()
	l.startClients()
	l.startLevel2Clients()
	l.followers.start()
	return l
}

// startFleet returns a load that has its nodes, sets and agents, but no clients yet.
func (r *round) startFleet() *load {
	r.t.Helper()
	l := &load{round: r, clients: r.newGroup(), agents: r.newGroup(), followers: r.newFollowers()}
	r.registerMachines(gameHosts)
	r.createSets(gameSets...)
	r.createSets(evictedSet)
	r.registerHost()
	r.host.startAgents()
	l.agents.startSimulatedAgents()
	l.agents.startReporter()
	return l
}

func (l *load) startClients() {
	l.t.Helper()
	l.clients.startLastingMatches()
	l.reserveLastingServer()
	l.clients.watchProcess(l.claimNow(keptSet))
	l.clients.startHostedMatches(hostedSet)
	l.clients.startMatchmakers()
	l.clients.startScalers()
	l.clients.startLeaseHolders()
	l.clients.startPlacements()
	l.clients.startServices()
	l.clients.start("sets", (*visitor).holdSet)
	l.clients.start("evictor", (*visitor).evict)
	l.workload = newWorkload(l.t, l.cluster, l.history, l.random)
	l.workload.start()
}

// startLevel2Clients adds the requests that the released version cannot serve.
func (l *load) startLevel2Clients() {
	l.atLevel2.Store(true)
	l.clients.start(l.uniqueName("build"), (*visitor).rollOut)
	l.clients.startConfirmers()
	l.startQueue()
}

// awaitProgress waits until each of the members has served leases, and one of them every other kind of request.
func (l *load) awaitProgress(members []int) {
	l.t.Helper()
	l.workload.awaitProgress(members)
	probes := []probe{probeNode, probeClaim}
	if !l.upgrading {
		probes = append(probes, probePlacement, probeService)
	}
	l.awaitProbes(members[l.random.IntN(len(members))], probes...)
}

// finish ends a round whose faults are over, and returns what the cluster holds once it has settled.
func (l *load) finish() census {
	l.t.Helper()
	l.workload.stop()
	l.clients.stop()
	// These show any write that was lost, or applied though refused, after the clients had moved on.
	for _, o := range l.workload.readLeases(l.cluster[0].Client) {
		l.history.addOperation(o)
	}
	final := l.awaitSettled()
	l.followers.finish(final)
	l.awaitVerified()
	return final
}

// check is deferred: a cluster that never recovers ends the test early, and its history may say why.
func (l *load) check() {
	l.t.Helper()
	l.workload.stop()
	l.clients.stop()
	l.agents.stop()
	l.followers.stop()
	slowest := l.history.slowestAnswer()
	l.t.Logf("the slowest answer of a running member took %v beyond its wait: %v", slowest.tookBeyondWait(), slowest)
	l.t.Logf("the slowest claim: %v", l.history.claims.slowest())
	l.checkHistory()
}
