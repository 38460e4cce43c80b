"""An operator who types what a test has scripted."""

from safeopt_devices.errors import DeviceError


class Scripted:
    def __init__(self, *answers):
        self.answers = list(answers)
        self.asked = []
        self.said = []

    def say(self, text):
        self.said.append(text)

    def ask(self, question, idle):
        idle()
        self.asked.append(question)
        if not self.answers:
            raise DeviceError("The input ended.")
        return self.answers.pop(0)
