import asyncio
from types import SimpleNamespace

from textual.app import App
from textual.widgets import Button

from cudaview.tui.prompt import Prompt, Question


class Asking(App):
    def __init__(self):
        super().__init__()
        self.elsewhere = Button()
        self.prompt = Prompt(
            SimpleNamespace(history=lambda prompt: [], remember=print),
            lambda: self.screen.set_focus(self.elsewhere),
            print,
        )

    def compose(self):
        yield from (self.elsewhere, self.prompt)


async def test_a_prompt_opened_straight_after_another_stays_open():
    """If it closed, the rest of what was typed would run as keys, such as r for run again."""
    app, question = Asking(), Question("> ", print)
    async with app.run_test() as pilot:
        for turns_of_the_loop in range(8):
            app.prompt.open(question)
            await pilot.pause()
            app.prompt.close()
            for _ in range(turns_of_the_loop):
                await asyncio.sleep(0)
            app.prompt.open(question)
            await pilot.pause()
            assert app.prompt.question, turns_of_the_loop


async def test_a_click_elsewhere_closes_it():
    app = Asking()
    async with app.run_test() as pilot:
        app.prompt.open(Question("> ", print))
        await pilot.click(Button)
        await pilot.pause()
        assert not app.prompt.question
