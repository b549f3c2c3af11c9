"""One step of ADHDP, in either form and under any schedule. docs/algorithm.md has the equations."""

from contextlib import ExitStack, nullcontext
from math import sqrt

from accel.algorithms.adhdp import parts
from accel.algorithms.adhdp.settings import AdhdpDesign
from accel.isa.codes import Condition
from accel.kernels import nn
from accel.kernels.builder import Builder, Value
from accel.kernels.ir import Kernel, View

_SELDOM_MET = 1e-8


class OnlineStep:
    """Call ``learn`` for the step as in training, or ``adapt`` for a guarded one; then finish."""

    def __init__(self, design: AdhdpDesign) -> None:
        self.design, self.learning = design, design.learning
        network, learning = design.network, design.learning
        k = self.k = Builder(
            design.hardware.format,
            {"critic": learning.critic_iterations, "actor": learning.actor_iterations},
        )
        k.phase = "forward"
        n, m = network.states, nn.Size(network.actions, "m", "actions")
        p = nn.Size(design.critic_bias + n + m, "p", "the critic's inputs")
        q = nn.Size(network.actor_bias + n, "q", "the actor's inputs")

        # In the order [1; x; a], both networks' inputs and the part to hoist are all contiguous.
        inputs = k.state("inputs", 1.0, *[0.0] * (n + m))
        self.state, self.action = inputs.part(1, n), inputs.part(1 + n, m)
        self.reward, self.value = k.state("reward", 0.0), k.state("value", 0.0)
        self.output = nn.Output(k, design.actuator, m)
        self.applied = self.output.applied

        schedule = learning.schedule
        layers = parts.actor_layers(design, q, m)
        self.actor = nn.Network(k, "actor", inputs.part(1 + n - q, q), layers, schedule=schedule)
        layers = parts.critic_layers(design, p)
        start = 1 + n + m - p
        # `learner` is the critic on the input that the critic loop trains it on.
        own = schedule if learning.classic or schedule == "hoisted" else "conventional"
        self.critic = nn.Network(k, "critic", inputs.part(start, p), layers, schedule=own)
        self.learner = self.critic
        if not learning.classic:
            last = k.state("last_inputs", 1.0, *[0.0] * (n + m))
            self.last_state, self.last_action = last.part(1, n), last.part(1 + n)
            self.learner = self.critic.on("learner", last.part(start, p), schedule=schedule)

        self.decay = nn.Decay(k, "rates", learning.decay_every, parts.falling(learning))
        self.critic_rate, self.actor_rate, self.noise = (
            self.decay.current.part(position, 1) for position in range(3)
        )
        if learning.classic:
            self.last_value = k.state("last_value", 0.0)

    def learn(self) -> None:
        k, learning = self.k, self.learning
        if learning.restart_decay:
            self.decay.restart_with_episode()
        self._act()
        if not learning.classic:
            self._apply_action()
        self._evaluate()
        k.phase = "critic set-up"
        with k.unless(Condition.FROZEN):
            self._train()
            k.phase = "finish"
            self.decay.count_step()

    def adapt(self, watch: nn.Watch) -> None:
        """The rates stay as training left them, and J is computed only in steps that learn."""
        k = self.k
        guard = nn.Guard(k, watch, self.state, self.actor, [self.critic])
        self.output.emit(guard.screen(self._act()))
        k.phase = "watch"
        with k.unless(Condition.FROZEN):
            with guard.learning():
                k.phase = "critic set-up"
                self._evaluate()
                rates = k.map(
                    k.scalars("bold_rates", 2), self.decay.current.part(0, 2), guard.boldness
                )
                self.critic_rate, self.actor_rate = rates.part(0, 1), rates.part(1)
                self._train()
            guard.review(self.reward)

    def _act(self) -> View:
        self.actor.run_hidden()
        return self.actor.run_output(self.action, keep=True)

    def _evaluate(self) -> None:
        learning = self.learning
        self.critic.run_hidden()
        self.critic.run_output(self.value, keep=learning.classic or not learning.maximises)
        # The critic loop's first sum, made here because the layers leave cycles free.
        self.offset = self.k.scalars("critic_offset")
        if learning.classic:
            self.k.map(self.offset, self.last_value, 1, self.reward, subtract=True)
        else:
            self.k.map(self.offset, self.reward, subtract=True)

    def _train(self) -> None:
        k = self.k
        with k.unless(Condition.FIRST), k.unless_capped_at_zero("critic"):
            self._train_critic()
        k.phase = "actor set-up"
        with k.unless_capped_at_zero("actor"):
            self._train_actor()

    def finish(self) -> Kernel:
        k, learning = self.k, self.learning
        if learning.classic:
            self._apply_action()
            k.map(self.last_value, self.value)
        else:
            k.map(self.last_state, self.state)
            k.map(self.last_action, self.applied)
        return k.finish(
            state=self.state,
            reward=self.reward,
            value=self.value,
            action=self.applied,
            rest_action=self.output.rest,
        )

    def _apply_action(self) -> None:
        k, m = self.k, self.action.columns
        wanted = self.action
        if self.learning.noise_deviation:
            sample = k.noise(k.scalars("noise_sample", m))
            wanted = k.map(k.scalars("wanted_action", m), sample, self.noise, wanted)
        self.output.emit(wanted)

    def _tolerance(self, name: str, threshold: float, scale: float = 1.0) -> View:
        """Return the interval of errors for which ``(scale × error)² / 2 <= threshold``."""
        format = self.k.format
        bound = min(sqrt(2 * threshold) / scale, format.limit - format.lsb)
        return self.k.setting(name, -bound, bound, worst_case=(1.0, -1.0))

    def _scaled(self, name: str, values: View, factor: float) -> View:
        if factor == 1:
            return values
        result = self.k.scalars(name, values.columns)
        return self.k.map(result, values, self.k.setting(f"{name}_factor", factor))

    def _discount(self) -> View:
        return self.k.setting("discount", self.learning.discount, keys=["learning.discount"])

    def _train_critic(self) -> None:
        k, learning, learner = self.k, self.learning, self.learner
        descent = nn.Descent(learner, subtract=True, laps=learning.critic_iterations)
        # The loop tracks δ / k = J − y / k, which the sum that makes J gives at no extra latency.
        error, offset = k.scalars("critic_error"), self.offset
        gain = learning.discount if learning.classic else 1.0
        if learning.classic:
            if k.format.distorts(gain):
                # Only to be refused by its key: neither 1/γ nor γ² shows every distortion of γ.
                self._discount()
            k.map(offset, offset, k.setting("inverse_discount", 1 / gain))
        else:
            with k.unless(Condition.TERMINAL):
                k.map(offset, self.value, self._discount(), offset, subtract=True)
            learner.run_hidden()

        rate = self.critic_rate
        if learning.classic:
            rate = k.map(
                k.scalars("discounted_critic_rate"), rate, k.setting("squared_discount", gain**2)
            )
        tolerance = self._tolerance("critic_tolerance", learning.critic_threshold, gain)
        if learning.classic:
            k.map(error, self.value, 1, offset)
        else:
            learner.run_output(error, offset, keep=True)
        with ExitStack() as guard:
            # Where the loop is hardly ever skipped, its set-up fills the wait for the test.
            tests_first = learning.critic_threshold > _SELDOM_MET
            if tests_first:
                guard.enter_context(k.unless_within(error, tolerance))
            descent.begin()
            hidden_rate = descent.for_hidden(rate, "hidden_rate")
            if not tests_first:
                guard.enter_context(k.unless_within(error, tolerance))

            k.phase = "critic loop"
            with k.loop("critic"):
                backward = descent.backward(kept=True)
                step = hidden_step = k.map(k.scalars("critic_step"), error, rate)
                if hidden_rate != rate:
                    hidden_step = k.map(k.scalars("critic_hidden_step"), error, hidden_rate)
                k.leave_within(error, tolerance)
                descent.update(step, hidden_step, backward)
                learner.run_output(error, offset, keep=True)

            k.phase = "critic write-back"
            descent.end()
            descent.carry_to(self.critic)
            if learning.classic:
                k.map(self.value, offset, 1, error, subtract=True)
            elif not learning.maximises:
                self.critic.run_output(self.value, keep=True)

    def _train_actor(self) -> None:
        k, learning, actor, critic = self.k, self.learning, self.actor, self.critic
        m, aims = self.action.columns, not learning.maximises
        descent = nn.Descent(actor, subtract=aims, laps=learning.actor_iterations)
        with ExitStack() as guard:
            if aims:
                error, offset = (
                    k.scalars("actor_error"),
                    k.setting("actor_offset", -learning.target_value),
                )
                tolerance = self._tolerance("actor_tolerance", learning.actor_threshold)
                k.map(error, self.value, 1, offset)
                guard.enter_context(k.unless_within(error, tolerance))
            gain = nn.Held.gain(critic) * actor.output_gain
            rate = self._scaled("actor_gain", self.actor_rate, gain)
            # A step is gradient × slope × rate (× error). With the rate in the gradient's weights
            # an iteration is a cycle shorter, and narrow operands hide the precision that it costs.
            rated = aims and k.format.dropped_bits > 0
            held = nn.Held(critic, m, rate if rated else None)

            def slopes() -> View:
                plain = actor.output_slopes(self.action)
                return plain if rated else k.map(plain, plain, rate)

            descent.begin()
            factors = slopes()

            k.phase = "actor loop"
            with k.loop("actor"):
                gradient = held.gradient(k.scalars("action_gradient", m), kept=aims)
                backward = descent.backward(kept=True)
                if aims:
                    k.map(factors, factors, error)
                step = k.map(k.scalars("actor_step", m), gradient, factors, self._pull(rate))
                if aims:
                    k.leave_within(error, tolerance)
                descent.update(step, backward=backward)
                # Unless the step reports the new action or its J, only a next lap needs it.
                with nullcontext() if aims or learning.classic else k.unless_capped_at_one("actor"):
                    actor.run_output(self.action, keep=True)
                    held.run_hidden()
                    slopes()
                if aims:
                    critic.run_output(error, offset, keep=True)

            k.phase = "actor write-back"
            descent.end()
            if aims:
                k.map(self.value, offset, 1, error, subtract=True)

    def _pull(self, rate: View) -> Value:
        """Return what moves each action's sum by ``-rate × saturation_pull × a³``.

        ``rate`` includes the halves in half-tanh's slopes, and so by definition does the pull.
        """
        k, pull = self.k, self.learning.saturation_pull
        if not pull:
            return 0
        result = k.scalars("actor_pull", self.action.columns)
        if self.design.network.activation == "half-tanh":
            pull *= 0.5 / nn.Held.gain(self.critic)
        pull = -pull if self.learning.maximises else pull
        signed = k.setting("saturation_pull", pull, keys=["learning.saturation_pull"])
        # The small factors come last, so that only the final product can round to nothing.
        k.map(result, self.action, self.action)
        for factor in (self.action, signed, rate):
            k.map(result, result, factor)
        return result
