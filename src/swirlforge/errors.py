"""Every failure that swirlforge expects. The command line catches the root and nothing else."""


class SwirlforgeError(Exception):
    """The root of all expected failures."""


class InvalidAirError(SwirlforgeError):
    """An AIR is written in a way that cannot be proved. The message starts with the source line at fault."""


class InvalidParamsError(SwirlforgeError):
    """Parameters are unusable, too weak, or too small for the stated heights."""


class InvalidKeyError(SwirlforgeError):
    """The bytes are not a usable verifying key."""


class InvalidJobError(SwirlforgeError):
    """Traces are unreadable, or do not fit the key."""


class DeviceError(SwirlforgeError):
    """The device is missing, or cannot do the work."""


class OutOfMemoryError(DeviceError):
    """The work needs more bytes than the device, the host or the limit has.

    For a device's buffers both figures include what is in use. For other memory they count from the present use, and
    `needed` may be only a lower bound.
    """

    def __init__(self, message: str, needed: int, available: int) -> None:
        super().__init__(message, needed, available)
        self.needed, self.available = needed, available

    def __str__(self) -> str:
        return str(self.args[0])

    def about(self, subject: object) -> "OutOfMemoryError":
        return OutOfMemoryError(f"{subject}: {self}", self.needed, self.available)


class WrongTraceError(SwirlforgeError):
    """The traces break a constraint or leave a bus unbalanced, so there is no proof."""


class ProofRejectedError(SwirlforgeError):
    """The proof is malformed or fails one of the verifier's checks."""
