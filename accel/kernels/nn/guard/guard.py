"""The supervisor as a kernel uses it, and its hold on the action."""

from collections.abc import Sequence
from math import ceil, floor

from accel.isa.codes import Flag, Function
from accel.isa.format import NOISE_DEVIATION
from accel.kernels.builder import Builder, Scope
from accel.kernels.ir import View
from accel.kernels.nn.guard.alarm import Alarm
from accel.kernels.nn.guard.attempts import Attempts
from accel.kernels.nn.guard.logic import Logic
from accel.kernels.nn.guard.watch import Watch
from accel.kernels.nn.network import Network

_AWAKE_PHASE = "supervisor"


class Guard:
    """Decides when ``actor`` and ``others`` learn, and whether what they learnt is kept.

    Make it before the actor first runs, as it adds a trim to the actor's last sums. A kernel sends
    out what :meth:`screen` returns, learns within :meth:`learning` at rates times ``boldness``, and
    ends each step that is not frozen with :meth:`review`.
    """

    def __init__(
        self, k: Builder, watch: Watch, state: View, actor: Network, others: Sequence[Network] = ()
    ) -> None:
        self._k, self._watch, self._state = k, watch, state
        self._logic = logic = Logic(k)
        networks = [(each, each.copy(f"trusted_{each.name}")) for each in (actor, *others)]
        self._alarm = Alarm(logic, watch)
        self._attempts = attempts = Attempts(logic, watch, self._alarm, networks)
        self._trusted_actor = networks[0][1]
        actor.offset, self._trusted_actor.offset = attempts.trim.applied, attempts.trim.trusted
        self._outside = k.flag("outside", "The last state was outside the envelope")
        (self._held_back,) = logic.zeros("held_back")
        self.boldness = attempts.boldness
        """1 at first, and less after each attempt that fails."""
        self.learns = attempts.learning
        """1 in the steps that learn, else 0."""

    def screen(self, action: View) -> View:
        """Return what to send out for the actor's ``action``."""
        k, phase = self._k, self._k.phase
        self._check_envelope()
        wanted = k.map(k.scalars("screened_action", action.columns), action)
        with self._logic.when(self._attempts.candidate):
            k.phase = _AWAKE_PHASE
            self._add_noise(wanted)
            self._keep_near_trusted(wanted, action)
        k.phase = phase
        return wanted

    def learning(self) -> Scope:
        """Run the ``with`` block only in the steps that learn."""
        return self._logic.when(self.learns)

    def review(self, reward: View) -> None:
        """Book the step's reward, and decide what the next step does."""
        k, logic, alarm = self._k, self._logic, self._alarm
        k.phase = "watch"
        cost = alarm.cost_of(reward)
        with alarm.ringing(cost):
            k.phase = _AWAKE_PHASE
            with logic.unless(alarm.awake):
                logic.count(alarm.wakes)
                logic.set(1, alarm.awake)
                self._attempts.begin()
            self._attempts.advance(
                cost, k.map(k.scalars("unfit"), self._outside, 1, self._held_back)
            )
        k.phase = "finish"

    def _add_noise(self, wanted: View) -> None:
        k, deviation = self._k, self._watch.noise / NOISE_DEVIATION
        noise = k.setting("adapting_noise", deviation, keys=["deploy.noise"])
        noise = self._logic.product("noise_now", noise, self._attempts.learning)
        k.map(noise, noise, self.boldness)
        k.map(wanted, k.noise(k.scalars("noise_sample", wanted.columns)), noise, wanted)

    def _keep_near_trusted(self, wanted: View, action: View) -> None:
        k, logic, attempts = self._k, self._logic, self._attempts
        trusted = self._trusted_actor.forward(k.scalars("trusted_action", wanted.columns))
        # With no reach, the action is the trusted one: on that side of a trial, outside the
        # envelope, and when frozen.
        # Only flags are taken from each other, as a product may drop a larger factor's low bits.
        trusted_slot = logic.product("trusted_slot", attempts.trying, attempts.other_side)
        reach = logic.difference("reach_now", 1, trusted_slot)
        k.map(reach, reach, self._outside, reach, subtract=True)
        k.map(reach, reach, k.setting("reach", self._watch.reach, keys=["deploy.reach"]))
        with k.when(Flag.FROZEN):
            logic.set(0, reach)
        logic.keep_near(wanted, trusted, reach)
        # A trial must be of the very actions that a promotion would bring.
        cut, held_back = logic.difference("cut_action", wanted, action), self._held_back
        own_slot = logic.difference("own_slot", attempts.trying, trusted_slot)
        k.map(held_back, k.scalar_dot(held_back, cut, cut), own_slot)

    def _check_envelope(self) -> None:
        k, state, count, lsb = self._k, self._state, self._state.columns, self._k.format.lsb
        low = (ceil(each / lsb) * lsb for each in self._watch.envelope_low)
        high = (floor(each / lsb) * lsb for each in self._watch.envelope_high)
        past = k.scalars("past_envelope", 2 * count)
        least, most = (
            self._logic.setting("envelope_low", *low),
            self._logic.setting("envelope_high", *high),
        )
        k.map(past.part(0, count), state, 1, least, subtract=True, function=Function.STEP)
        k.map(past.part(count), most, 1, state, subtract=True, function=Function.STEP)
        k.clamp(self._outside, k.scalar_dot(k.scalars("sides_passed"), past, past), 0, 1)
