"""One step of ADHDP with a replay memory. docs/replay.md has the equations."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import sqrt

from accel.algorithms.adhdp import parts
from accel.algorithms.adhdp.settings import AdhdpDesign
from accel.isa.codes import Flag
from accel.kernels import Builder, Kernel, Stack, View, nn


class ReplayStep:
    """Is used as ``OnlineStep`` is."""

    def __init__(self, design: AdhdpDesign) -> None:
        network, learning, replay = design.network, design.learning, design.replay
        self.learning, self.replay = learning, replay
        caps = {"critic": learning.critic_iterations, "actor": learning.actor_iterations}
        k = self.k = Builder(design.hardware.format, caps | {"reward": replay.reward_steps})
        k.phase = "forward"
        n, m = network.states, nn.Size(network.actions, "m", "actions")
        p = nn.Size(design.critic_bias + n + m, "p", "the critic's inputs")
        q = nn.Size(network.actor_bias + n, "q", "the actor's inputs")

        # Inputs are in the order [1; x; a], here and in each sample of a minibatch.
        self.spans = {"actor": (1 + n - q, q), "critic": (1 + n + m - p, p)}
        inputs = k.state("inputs", 1.0, *[0.0] * (n + m))
        self.sample, self.state, self.action = inputs.part(1), inputs.part(1, n), inputs.part(1 + n)
        self.reward, self.value = k.state("reward", 0.0), k.state("value", 0.0)
        self.output = nn.Output(k, design.actuator, m)

        layers = parts.actor_layers(design, q, m)
        self.actor = nn.Network(k, "actor", inputs.part(*self.spans["actor"]), layers)
        self.critics = [
            nn.Network(k, name, inputs.part(*self.spans["critic"]), parts.critic_layers(design, p))
            for name in ("critic", "second_critic")[: replay.critics]
        ]
        self.targets = {
            each: each.copy(f"target_{each.name}") for each in (self.actor, *self.critics)
        }

        self.largest_rate = max(learning.critic_rate, learning.actor_rate)
        falling = parts.falling(learning, nn.Adamax.rate_gain(k.format, self.largest_rate))
        self.decay = nn.Decay(k, "rates", learning.decay_every, falling)

        batch = self.batch = nn.Minibatch(k, nn.Size(replay.batch, "B", "samples in a minibatch"))
        loss = k.setting("discount_loss", 1 - learning.discount, keys=["learning.discount"])
        self.memory = nn.Memory(batch, replay.memory, n + m, loss)
        self.now, self.later = (batch.scalars(name, 1 + n + m) for name in ("batch", "later_batch"))
        self.values = batch.scalars("batch_values")
        self.begun = k.state("begun", 0.0)
        self.drift: View | None = None

    def learn(self) -> None:
        k = self.k
        if self.learning.restart_decay:
            self.decay.restart_with_episode()
        self._act()
        self.critics[0].forward(self.value)
        with k.when(Flag.FROZEN):
            self.memory.skip()
        with k.unless(Flag.FROZEN):
            self._move_drift()
            self._train(self.decay.current, self.replay.warmup_steps)
            k.phase = "finish"
            self.decay.count_step()

    def adapt(self, watch: nn.Watch) -> None:
        """Each attempt starts with an empty memory, as it is the plant's change that woke it."""
        k = self.k
        guard = nn.Guard(k, watch, self.state, self.actor, self.critics)
        self.targets[self.actor].offset = self.actor.offset
        self.output.emit(guard.screen(self.actor.forward(self.action)))
        k.phase = "watch"
        with k.when(Flag.FROZEN):
            self.memory.skip()
        with k.unless(Flag.FROZEN):
            k.map(self.begun, self.begun, guard.learns)
            with guard.learning():
                k.phase = "memory"
                self.critics[0].forward(self.value)
                rates = k.scalars("bold_rates", 2)
                k.map(rates, self.decay.current.part(0, 2), guard.boldness)
                self._train(rates, min(self.replay.warmup_steps, watch.learn_steps // 4))
            guard.review(self.reward)

    def finish(self) -> Kernel:
        return self.k.finish(
            state=self.state,
            reward=self.reward,
            value=self.value,
            action=self.output.applied,
            rest_action=self.output.rest,
        )

    def _act(self) -> None:
        k, count = self.k, self.action.columns
        if not self.learning.noise_deviation:
            self.output.emit(self.actor.forward(self.action))
            return
        self.drift, push = k.state("drift", *[0.0] * count), k.scalars("push", count)
        k.map(push, self.drift, self.decay.current.part(2))
        with k.when(Flag.FROZEN):
            k.map(push, 0)
        self.output.emit(k.map(push, self.actor.forward(self.action), 1, push))

    def _move_drift(self) -> None:
        """Make the next step's noise: a first-order lag of white noise, with its deviation."""
        k, drift, share = self.k, self.drift, 1 / self.replay.noise_steps
        if drift:
            gains = share, sqrt(share * (2 - share))
            fade = k.setting("drift_gains", *gains, keys=["replay.noise_steps", ""])
            k.map(drift, drift, fade.part(0, 1), drift, subtract=True)
            k.map(drift, k.noise(k.scalars("noise_sample", drift.columns)), fade.part(1), drift)

    def _train(self, rates: View, warmup_steps: int) -> None:
        k = self.k
        k.phase = "memory"
        with k.when_within(self.begun, k.setting("not_begun", 0.0, 0.0, worst_case=(0.0, 1.0))):
            self.memory.clear()
            for network, target in self.targets.items():
                target.assign(network)
            k.map(self.begun, 1)
        k.map(self.action, self.output.applied)
        self.memory.add(self.sample, self.reward)
        with self.memory.holding("replay_warm", warmup_steps), self._in_turn():
            optimiser = nn.Adamax(k, rates.part(0, 1), self.largest_rate)
            for inputs in (self.now, self.later):
                k.map(inputs.part(0, 1), 1)
            with k.unless_capped_at_zero("critic"), k.loop("critic"):
                self._train_critics(optimiser)
            with k.unless_capped_at_zero("actor"), k.loop("actor"):
                self._train_actor(optimiser.at(rates.part(1, 1)))
            k.phase = "targets"
            share = k.setting("target_rate", self.replay.target_rate, keys=["replay.target_rate"])
            for network, target in self.targets.items():
                target.approach(network, share, optimiser.room_for_gradient)

    @contextmanager
    def _in_turn(self) -> Iterator[None]:
        """Run the ``with`` block once in ``replay.every`` times."""
        k, lsb = self.k, self.k.format.lsb
        if self.replay.every == 1:
            yield
            return
        waited = k.state("steps_since_update", 0.0)
        k.map(waited, k.setting("update_tick", lsb), 1, waited)
        early = k.setting("update_wait", 0.0, (self.replay.every - 1) * lsb, worst_case=(0.0, 0.0))
        with k.unless_within(waited, early):
            k.map(waited, 0)
            yield

    def _train_critics(self, optimiser: nn.Adamax) -> None:
        k, size = self.k, self.batch.size
        k.phase = "draw"
        self.memory.draw(self.now.part(1))
        outcomes = self.memory.follow("reward", self._states(self.later))
        k.phase = "critic target"
        aims = self._least_target_value()
        k.map(aims, aims, outcomes.weight, outcomes.reward)
        errors = nn.whole(self.values)
        for critic in self.critics:
            k.phase = "critic"
            run = self._run(critic, self.now, self.values, "critic")
            k.map(errors, k.map(errors, errors, 1, aims, subtract=True), outcomes.known)
            run.learn(errors.stacked(size), optimiser)

    def _least_target_value(self) -> View:
        k, actions = self.k, self._actions(self.later)
        self._run(self.targets[self.actor], self.later, actions, "actor")
        if deviation := self.replay.target_noise / nn.NOISE_DEVIATION:
            blur = self.batch.scalars("target_blur", self.action.columns)
            k.noise(nn.whole(blur))
            size = k.setting("target_noise", deviation, keys=["replay.target_noise"])
            k.map(actions, blur, size, actions)
        k.clamp(actions, actions, self.output.low, self.output.high)
        least = self.batch.scalars("batch_aims")
        self._run(self.targets[self.critics[0]], self.later, least, "critic")
        for critic in self.critics[1:]:
            self._run(self.targets[critic], self.later, self.values, "critic")
            k.clamp(least, least, k.setting("lowest_word", -k.format.limit), self.values)
        return nn.whole(least)

    def _train_actor(self, optimiser: nn.Adamax) -> None:
        k, actions, count = self.k, self._actions(self.now), self.action.columns
        k.phase = "draw"
        self.memory.draw(self._states(self.now))
        k.phase = "actor"
        acted = self._run(self.actor, self.now, actions, "actor")
        judged = self._run(self.critics[0], self.now, self.values, "critic")
        k.map(nn.whole(self.values), 1)
        change = judged.input_gradient(self.values, self.batch.scalars("action_gradient", count))
        squares = k.map(self.batch.scalars("action_squares", count), actions, actions)
        k.map(change, change, squares, change, subtract=True)
        if pull := self.learning.saturation_pull:
            size = k.setting("saturation_pull", pull, keys=["learning.saturation_pull"])
            k.map(change, k.map(squares, squares, actions), size, change, subtract=True)
        acted.learn(change, optimiser)

    def _run(self, network: nn.Network, inputs: Stack, result: Stack, role: str) -> nn.Pass:
        return self.batch.forward(network, inputs.part(*self.spans[role]), result, role)

    def _states(self, inputs: Stack) -> Stack:
        return inputs.part(1, self.state.columns)

    def _actions(self, inputs: Stack) -> Stack:
        return inputs.part(1 + self.state.columns)
