// A panel that is wider than the screen opens on the winner.
const winner = document.querySelector("td.winner");
const panel = winner.closest(".scroll");
panel.scrollLeft = winner.offsetLeft + winner.offsetWidth / 2 - panel.clientWidth / 2;
