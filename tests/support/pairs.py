"""Invented pairs of an answer and a reference, by kind. ` ~ ` joins a pair, and ` ¦ ` parts two."""


def _pairs(**kinds):
    return [
        (kind, *pair.strip().split(" ~ "))
        for kind, text in kinds.items()
        for line in text.strip().splitlines()
        for pair in line.split(" ¦ ")
    ]


EQUAL = _pairs(
    spelling=r"""
    $4\pi$ ~ 4\pi ¦ (1,2) ~ \left( 1, 2 \right) ¦ **58** ~ 58 ¦ \text{21} ~ 21 ¦ 200 000 ~ 200000
    2√3 ~ \sqrt{12} ¦ 3*sqrt(2)/2 ~ \frac{3}{\sqrt2} ¦ The answer is 7. ~ 7 ¦ \mathbf{-3} ~ -3
    \text{The final answer is: } 7 ~ 7 ¦ Therefore, the answer is $\frac12$. ~ 0.5 ¦ Answer: 7 ~ 7
    **Final Answer:** 7 ~ 7 ¦ The final answer is $7$. I hope it is correct. ~ 7 ¦ 2**3 ~ 8
    x² − 1 ~ x^2-1 ¦ 1½ ~ 1.5 ¦ ¾ ~ 0.75 ¦ 10⁻³ ~ 0.001 ¦ ２５ ~ 25 ¦ 2π ~ 2\pi ¦ ∛27 ~ 3
    a₁ + θ ~ \theta + a_1 ¦ 3 × 4 ÷ 8 ~ 1.5 ¦ 2pi ~ \pi \cdot 2 ¦ \displaystyle\frac 1{72} ~ 1/72
    21, \! 050, \! 300 ~ 21050300 ¦ 1{,}200.50 ~ 1200.5 ¦ 12\,000 ~ 12,000 ¦ {x+1} ~ 1+x
    {1 \over 4} ~ .25 ¦ \frac\pi4 ~ \pi/4 ¦ \frac ab ~ a/b ¦ \big(1,2\big) ~ (1, 2) ¦ (7) ~ 7
    \mathrm{e}^{2} ~ \exp(2) ¦ \operatorname{sin} x ~ sin(x) ¦ \varphi ~ φ ¦ \[ 7 \] ~ \(7\)
    """,
    numbers=r"""
    1 \frac{1}{4} ~ 1.25 ¦ 0.\overline{3} ~ 1/3 ¦ 2^{10} ~ 1024 ¦ 3 \times 10^{-4} ~ 0.0003
    \log_2 8 ~ 3 ¦ 2i + 1 ~ 1+2i ¦ -2\frac12 ~ -2.5 ¦ 2 3/4 ~ 2.75 ¦ 2\frac{\pi}{3} ~ 2\pi/3
    0.1\overline{6} ~ 1/6 ¦ 0.\dot{1}4285\dot{7} ~ 1/7 ¦ 0.\bar9 ~ 1 ¦ 2^10 ~ 1024 ¦ 2^-1 ~ 0.5
    5! ~ 120 ¦ \binom{6}{2} ~ 15 ¦ {6 \choose 2} ~ 15 ¦ \frac{2024!}{2023!} ~ 2024 ¦ 1e3 ~ 10^3
    2^{2005} ~ 2 \cdot 4^{1002} ¦ \sqrt[3]{-8} ~ -2 ¦ 8^{2/3} ~ 4 ¦ \sqrt{-4} ~ 2i ¦ (1+i)^2 ~ 2i
    \sqrt{3+2\sqrt2} ~ 1+\sqrt2 ¦ \frac{1}{\sqrt3-1} ~ \frac{\sqrt3+1}{2} ¦ e^{i\pi} ~ -1
    \sin\pi ~ 0 ¦ \cos 60^\circ ~ 1/2 ¦ 2\cos 15° ~ \frac{\sqrt6+\sqrt2}{2} ¦ \ln 8 ~ 3\ln 2
    \tan^{-1} 1 ~ \pi/4 ¦ \log 1000 ~ 3 ¦ \log_28 ~ 3 ¦ \log_2 128 ~ 7 ¦ log_10 100 ~ 2
    |3-5| ~ 2 ¦ |3+4i| ~ 5 ¦ \lfloor \sqrt{50} \rfloor ~ 7 ¦ \lceil \sqrt{49} \rceil ~ 7
    \max(2, \pi) ~ \pi ¦ 5 million ~ 5000000 ¦ 1.5\text{ billion} ~ 1,500,000,000 ¦ 2e-1 ~ 0.2
    2e-1 ~ -1 + 2e ¦ +\infty ~ ∞ ¦ (10^{30}+\sqrt2) - 10^{30} ~ \sqrt2 ¦ \sqrt{10^{40}} ~ 10^{20}
    3:4 ~ 0.75 ¦ 6:8 ~ 3 : 4 ¦ 1:2:3 ~ 2:4:6 ¦ 9^{9^{9^9}} ~ 9^{9^{9^{9}}} ¦ 2[1+(2+3)] ~ 12
    """,
    marks=r"""
    48 ~ 48^\circ ¦ 25 ~ 25\% ¦ 0.25 ~ 25\% ¦ 24 m ~ 24 ¦ 9 ~ 9\text{ min} ¦ 52 ~ 52_8
    52_{8} ~ 52_8 ¦ \$1,250 ~ 1250 ¦ -\$0.50 ~ -1/2 ¦ \$18 ~ 18 dollars ¦ €5 ~ 5 ¦ 24cm ~ 24
    30^{\circ} ~ 30 \text{ degrees} ¦ 30° ~ \pi/6 ¦ 12\frac12\% ~ 1/8 ¦ 25 percent ~ 25%
    5\,\mathrm{cm}^2 ~ 5 \text{ square centimeters} ¦ 5 cm² ~ 5 sq. cm ¦ 5\text{ ft} ~ 5 feet
    60 mph ~ 60 \text{ miles per hour} ¦ 9.8 m/s^2 ~ 9.8\,\mathrm{m\,s^{-2}} ¦ 20°C ~ 20
    18 eggs ~ 18 ¦ 65 \text{ child tickets} ~ 65 ¦ 1 \text{ banana} ~ 1 ¦ 12 years old ~ 12
    15th ~ 15 ¦ 3^{\text{rd}} ~ 3 ¦ \$5 million ~ 5000000 ¦ 3+2\sqrt2\text{ cm} ~ 3+\sqrt8
    4:30 \text{ p.m.} ~ \text{4:30 PM} ¦ 4:30 ~ 4:30 pm ¦ 9\text{ a.m.} ~ 9 ¦ 2 m ~ m+m
    \frac{3}{4}\pi\text{ inches} ~ 3\pi/4 ¦ 22\frac12^\circ ~ 22.5 ¦ 5 sec ~ 5\text{ s}
    """,
    expressions=r"""
    (x+1)^2 ~ x^2+2x+1 ¦ f(x)=2x ~ 2 x ¦ 2ab ~ 2 b a ¦ ab^2 ~ b \cdot b \cdot a ¦ xy ~ y \cdot x
    \frac{1}{x}-\frac{1}{x+1} ~ \frac{1}{x(x+1)} ¦ \sqrt{x^2} ~ |x| ¦ |x-y| ~ |y-x|
    \sin 2x ~ 2\sin x\cos x ¦ \sin^2 x ~ 1-\cos(x)^2 ¦ \sec x ~ 1/\cos x ¦ 2^{n+1} ~ 2 \cdot 2^n
    6x\sqrt{5x} ~ \sqrt{180x^3} ¦ x^{3/2} ~ x\sqrt x ¦ (-1)^{n+1} ~ -(-1)^n ¦ 1/2 x ~ x/2
    \binom{n}{2} ~ \frac{n(n-1)}{2} ¦ (n+1)! ~ (n+1) \cdot n! ¦ a_n + a_{n-1} ~ a_{n - 1} + a_{n}
    \lfloor n/2 \rfloor + 1 ~ \left\lfloor \frac{n+2}{2} \right\rfloor ¦ 3-2f(x) ~ -2f(x)+3
    \sqrt{a^2b^2+b^2c^2+c^2a^2} ~ \sqrt{a^2(b^2+c^2)+b^2c^2} ¦ \cosh x ~ (e^x+e^{-x})/2
    \max(x,0) ~ (x+|x|)/2 ¦ \ln(x^2) ~ 2\ln|x| ¦ \sqrt{1-x^2} ~ \sqrt{(1-x)(1+x)}
    \sqrt{x-9000} ~ \sqrt{4x-36000}/2 ¦ x^{2005}+1 ~ 1+x^{2005} ¦ \overline{CD} ~ \bar{CD}
    """,
    equations=r"""
    2x - y + 1 = 0 ~ y = 2x+1 ¦ x = 6 ~ 6 ¦ 6 = x ~ x = 6.0 ¦ x^2+y^2=4 ~ 2y^2 = 8-2x^2
    xy = 6 ~ 6 - yx = 0 ¦ x = \frac{12}{2} = 6 ~ 6 ¦ 4 \cdot 6 = 24 ~ 24 ¦ f(x) = x^2 ~ f(t) = t^2
    \sqrt2 \approx 1.414 ~ \sqrt2 ¦ x \approx 1.5 ~ 1.5 ¦ \angle ABC = 30^\circ ~ 30 ¦ |AB| = 5 ~ 5
    S_{\triangle ABC} = 6 ~ 6 ¦ \text{Area} = 6\pi ~ 6\pi ¦ P(A) = 1/2 ~ 0.5 ¦ f^{-1}(x) = x/2 ~ x/2
    a_n = 2^n - 1 ~ 2^n-1 ¦ a > b ~ b < a ¦ 2x + 2y \le 4 ~ 2 \ge x + y ¦ x = y = 1 ~ 1
    f(x) = x \text{ for all } x \in \mathbb{R} ~ f(x)=x ¦ x = k\pi, k \in \mathbb{Z} ~ k\pi
    2k \text{ for some integer } k ~ 2k, k \in \mathbb Z ¦ f(2)<f(1)<f(4) ~ f(4)>f(1)>f(2)
    """,
    collections=r"""
    5, -2 ~ -2,5 ¦ x = 1 \text{ or } x = 3 ~ \{3, 1\} ¦ 1 \pm \sqrt2 ~ 1-\sqrt{2}, 1+\sqrt{2}
    x > 2 ~ (2, \infty) ¦ (3,\infty)\cup(-\infty,1] ~ (-\infty, 1] \cup (3, \infty)
    \begin{bmatrix}0.5\\2\end{bmatrix} ~ \begin{pmatrix} 1/2 \\ 2 \end{pmatrix}
    7, -2, \text{ and } -5 ~ -5; -2; 7 ¦ {1, 2} ~ \{2, 1\} ¦ \{6\} ~ 6 ¦ \emptyset ~ \{\}
    x = \frac{-1 \pm \sqrt5}{2} ~ (\sqrt5-1)/2, -(1+\sqrt5)/2 ¦ \pm1 \pm i ~ 1+i, 1-i, i-1, -1-i
    (\pm 1, \mp 2) ~ (1,-2), (-1,2) ¦ \{1\pm\sqrt5,-2\} ~ -2, 1+\sqrt5, 1-\sqrt5 ¦ 30,150 ~ 150, 30
    x_1 = 3, x_2 = 1 ~ 1, 3 ¦ x=1, y=2 ~ y=2, x=1 ¦ x=1, y=2 ~ (1,2) ¦ (x,y)=(1,2) ~ y=2, x=1
    (x, y) = (1, 2), (3, 4) ~ (3,4),(1,2) ¦ p=3, q=4 ~ 3,4 ¦ 1, 2, 3 ~ (1,2,3) ¦ (2,100) ~ (2, 10^2)
    (1,2) ~ \begin{pmatrix}1\\2\end{pmatrix} ¦ \langle 1,2,3 \rangle ~ [1,2,3]
    (1,000, 2) ~ (1000,2)
    [[1,2],[3,4]] ~ \left(\begin{array}{cc}1&2\\3&4\\\end{array}\right)
    \frac12\begin{pmatrix}2&4\\6&8\end{pmatrix} ~ \begin{bmatrix}1&2\\3&4\end{bmatrix}
    -1 \le x < 3 ~ [-1, 3) ¦ 3 > x \geqslant -1 ~ x \in [-1,3)
    x<1 \text{ or } x>3 ~ (-∞,1) U (3,∞)
    x > 1 \text{ and } x \le 3 ~ (1,3] ¦ x \ne 3 ~ (-\infty,3)\cup(3,\infty) ¦ x>1, x<3 ~ 1<x<3
    \mathbb{R}\setminus\{3\} ~ x \neq 3 ¦ \{x \mid x \ge 2\} ~ [2, +\infty) ¦ [1,2]\cup[2,3] ~ [1,3]
    a \le -2 \text{ or } a = 1 ~ \{1\} \cup (-\infty,-2] ¦ -a < x < 0 ~ (-a, 0)
    ℝ ~ (-\infty,\infty)
    \text{all real numbers} ~ \mathbb R ¦ (0,5) - \{\sqrt2\} ~ (0,\sqrt2)\cup(\sqrt2,5)
    """,
    words=r"""
    \textbf{(C)} ~ C ¦ east ~ \text{East} ¦ (b) ~ B ¦ \text{B} ~ (B) ¦ Option B ~ B ¦ YES ~ Yes.
    \text{A, C} ~ C and A ¦ \text{No solution} ~ no solution ¦ \text{June 20} ~ june 20
    \textbf{(C)}\ 12 ~ 12 ¦ (C) 12 ~ \text{(C) } 12.0 ¦ Zürich ~ \text{zürich} ¦ a b ~ ab
    C) ~ C ¦ \text{C. } 12 ~ 12 ¦ A, C, D ~ ACD ¦ \textsf{B} ~ B ¦ \text{①③} ~ ①③
    """,
    choices=r"""
    (B) cosine ~ B ¦ C. 12 ~ C ¦ \text{(J)} ~ J ¦ B: cosine ~ B ¦ B - cosine ~ B ¦ B (12 cm) ~ B
    \text{a) is drawn to the plane.} ~ (a) ¦ (B) Ascorbic acid (vitamin C) ~ B ¦ Yes ~ True
    (E) Both A and B ~ E ¦ (D) not enough is known ~ D ¦ \text{No} ~ false
    """,
    working=r"""
    2x=10, so x=5 ~ 5 ¦ 2x=10 so x=5 ~ 5
    n-2=17 \implies n=19 ~ 19 ¦ \mathbb{E}[k]=100 ~ 100 ¦ \sum_{i=1}^n a_i = 100 ~ 100
    P(X\le3)=0.5 ~ 1/2 ¦ [ABC]=24 ~ 24 ¦ \text{The maximum value is } 5 ~ 5 ¦ \text{Least: } 5 ~ 5
    2x=6, \text{ so } x=3 ~ x=3 ¦ \frac{25}{8} \Rightarrow 33 ~ 33 ¦ 1+2+\dots+10=55 ~ 55
    \begin{aligned}x&=1+2\\&=3\end{aligned} ~ 3 ¦ 19 \text{ (since } n-2=17) ~ 19
    \frac{L_1}{L_2} = \frac{M+1}{M-1} ~ \frac{M+1}{M-1} ¦ E_1 = kq ~ E = qk
    v_T = 2a ~ v_{term} = 2a
    \Delta S_{total} = 2k ~ \Delta S = 2k ¦ 2^{999}\sqrt8 ~ 2^{1000}\sqrt2
    """,
    competitions=r"""
    n2^{n-1} ~ n \cdot 2^{n-1} ¦ (n-1)2^n+1 ~ 1+2^n(n-1) ¦ 2^{10}3^5 ~ 248832 ¦ 3!4! ~ 144
    {(x-1)}^{2} ~ (1-x)^2 ¦ {a}_{n}=2n ~ 2n ¦ \begin{cases}x=1\\y=2\end{cases} ~ (1,2) ¦ 2ᵏ ~ 2^k
    \left\{\begin{array}{l}x=1\\y=2\end{array}\right. ~ y=2, x=1 ¦ P(1,2) ~ (1,2) ¦ 12:16 ~ 3:4
    x=1, y=2 \text{ or } x=3, y=4 ~ (3,4), (1,2) ¦ x=1 and y=2; x=3 and y=4 ~ y=4, x=3 or x=1, y=2
    -\begin{pmatrix}1\\[4pt]2\end{pmatrix} ~ (-1,-2)^T ¦ x_1=-1, x_2=2 ~ x=2 \text{ or } x=-1
    f(-1) = 2 ~ 2 ¦ f(x)=2x+1 ~ y=1+2x ¦ Therefore, x = 5 ~ 5 ¦ f(x) \equiv 0 ~ f(x)=0
    x \ne 1, 2 ~ x \neq 2, x \not= 1 ¦ 0<e<1 ~ (0,1) ¦ 1 < AB < 7 ~ (1,7) ¦ \{a|a>1\} ~ \{x:x>1\}
    k\pi, k \in Z ~ \pi k, k \in \mathbb{Z} ¦ mg(1+a) ~ mg+mga ¦ sinx ~ \sin x ¦ sqrt(2)x ~ x\sqrt2
    2^{2020}\sqrt2 ~ \sqrt2 \cdot 2^{2020} ¦ \textcolor{red}{5} ~ 5 ¦ 5 \pmod 7 ~ 5 \pmod{7}
    251_8 ~ 251_{(8)} ¦ 101_{\text{two}} ~ 101_2 ¦ 2|x^2+1| ~ |2x^2+2| ¦ \hbar\omega ~ ω\hbar
    \frac12 \text{ or } 50\% ~ 0.5 ¦ \frac{3^{100}\pi}{2} ~ \frac{\pi}{2}3^{100} ¦ log2(8) ~ 3
    \sqrt{(ab-cd)^2+(ap-cq)^2+(bq-dp)^2+m^2n^2}/2 ~ \sqrt{(cd-ab)^2+(ap-cq)^2+(bq-dp)^2+m^2n^2}/2
    \therefore x = \Large 5, ~ 5 ¦ 30˚ ~ 30^\circ ¦ 12\hspace{2pt}\rm{cm} ~ 12 cm
    """,
    units=r"""
    20 \text{ cups of feed} ~ 20 ¦ \$18 \text{ each} ~ 18 ¦ \$18/\text{day} ~ 18 ¦ 18€ ~ €18
    \$18 \text{ a day} ~ 18 ¦ 12 \text{ (cm)} ~ 12 ¦ 12 {\rm cm} ~ 12 cm ¦ 20{}^\circ ~ 20 ¦ 5元 ~ 5
    60 \frac{\text{km}}{\text{h}} ~ 60 km/h ¦ 5\text{ MeV} ~ 5 ¦ 5\,\mu\text{m} ~ 5 ¦ 5 kiwis ~ 5
    52 \text{ WPM} ~ 52 ¦ 3 TVs ~ 3 ¦ 300\text{ rpm} ~ 300 ¦ 2\text{ kWh} ~ 2 ¦ 5\text{ N} ~ 5 N
    6.3 × 10⁻⁷ M ~ 6.3x10^-7 M ¦ 3 \times 10^8 m/s ~ 3e8 ¦ 6\text{ T} ~ 6 \text{ Tesla}
    5\,\Omega ~ 5 ohms ¦ 25 \text{ per cent} ~ 25\% ¦ 15th day ~ 15 ¦ 2.50 dollars per pound ~ 2.5
    """,
)

UNEQUAL = _pairs(
    close=r"""
    0.0000001 ~ 0.0000002 ¦ 2^{-70} ~ 2^{-71} ¦ 1.414 ~ \sqrt2 ¦ 1 - 1/e ~ 1 + 1/e
    2^{-99} ~ 2^{-98}
    \sqrt{10^{40}+1} ~ 10^{20} ¦ 10^{30}+1 ~ 10^{30} ¦ \sqrt{10^{400}+1} ~ 10^{200} ¦ 0.333 ~ 1/3
    \pi + 10^{-90} ~ \pi ¦ \pi + 10^{-900} ~ \pi ¦ 1 + e^{-300} ~ 1 ¦ e^{-9999} ~ 0 ¦ \tanh 200 ~ 1
    \cos(10^{-40}) ~ 1 ¦ \sin(10^{-40}) ~ 10^{-40} ¦ e^{\pi\sqrt{163}} ~ 262537412640768744
    3.14159265358979323846264338327950288419716939937510582097494459230781640628620899 ~ \pi
    \sqrt[10^{60}]{2} ~ 1 ¦ 2^{2005}+1 ~ 2^{2005} ¦ \arctan(10^{70}) ~ \pi/2 ¦ 0.3\overline3 ~ 0.33
    \sqrt2(10^{60}+1) ~ 10^{60}\sqrt2 ¦ x + 10^{-60} ~ x ¦ \sqrt{x}+10^{-70} ~ \sqrt{x} ¦ i ~ -i
    """,
    part=r"""
    7\sqrt(3) ~ 7 ¦ It is not $6$ ~ 6 ¦ 5 = 6 ~ 6 ¦ 6 \text{ is wrong, it is seven} ~ 6 ¦ 6 or 7 ~ 6
    \pm 6 ~ 6 ¦ A, B ~ A ¦ 2x ~ 2 ¦ 5 million ~ 5 ¦ 2 x ~ 2 ¦ 2m ~ 2 ¦ 2mg ~ 2 ¦ 2 m g h ~ 2
    0 is wrong ~ 0 ¦ 0x ~ 0 ¦ 6 \text{ or more} ~ 6 ¦ 6\text{ squared} ~ 6 ¦ 6 \text{ factorial} ~ 6
    2 \text{ thirds} ~ 2 ¦ 6 \text{ and a half} ~ 6 ¦ 3 dozen ~ 3 ¦ 5\text{i} ~ 5 ¦ 5 \text{ pi} ~ 5
    6 \text{ maybe} ~ 6 ¦ 6 \text{ (wrong)} ~ 6 ¦ 6? ~ 6 ¦ 6\text{k} ~ 6 ¦ 2x = 6 ~ 6 ¦ x+1 = 6 ~ 6
    x = 5 = 6 ~ 6 ¦ x \ne 6 ~ 6 ¦ x \ge 6 ~ 6 ¦ <6 ~ 6 ¦ 5 \approx 6 ~ 6 ¦ 5 \approx 6 ~ 5
    6... ~ 6
    \sqrt2 \approx 1.414 ~ 1.414 ¦ The answer is not 6 ~ 6 ¦ not x = 6 ~ 6 ¦ 1 2 ~ 12 ¦ 1,2 ~ 12
    (A) (B) ~ B ¦ (A) or (B) ~ A ¦ (A) 5 or (B) 6 ~ 6 ¦ 6, 6 ~ 6 ¦ 6 \text{ cm or } 7 \text{ cm} ~ 6
    \frac{1}{2} g ~ 1/2 ¦ 3 + 2 m ~ 5 ¦ x + y = 0 ~ 0 ¦ x^2+y^2 = 13 ~ 13 ¦ x = 2x - 3 ~ 2x-3
    """,
    ambiguous=r"""
    1/2x ~ x/2 ¦ 1/2x ~ \frac{1}{2x} ¦ 2\frac32 ~ 3 ¦ 2\frac32 ~ 3.5 ¦ 1\frac12 ~ 0.5 ¦ [x] ~ x
    2{x+1} ~ 2x+2 ¦ \ln 2/3 ~ \ln(2/3) ¦ 2^3^2 ~ 64 ¦ 2^3^2 ~ 512 ¦ 100,200 ~ 200,100 ¦ --6 ~ 6
    \{x\} ~ x ¦ 5!! ~ 120! ¦ 0^0 ~ 1 ¦ \log 2 ~ \ln 2 ¦ (1,500) ~ 1500 ¦ 1 +- 2 ~ -1
    \frac123 ~ 1.5
    """,
    marks=r"""
    5 \text{ cm} ~ 5 \text{ m} ¦ 52_7 ~ 52_8 ¦ 52_8 ~ 42 ¦ 17_8 + 1 ~ 18 ¦ 100 cm ~ 1 m
    \$5 ~ 5 cents
    5\text{ cm}^2 ~ 5\text{ cm} ¦ 5\text{ cm}^2 ~ 25 ¦ 25\% ~ 25^\circ ¦ 0.25\% ~ 25 ¦ 25\% ~ 0.25\%
    1 + 50\% ~ 51 ¦ \sin 30^\circ ~ \sin 30 ¦ 9 a.m. ~ 9 p.m. ¦ 4:30 ~ 2:15 ¦ 12:12 ~ 1 ¦ €5 ~ \$5
    4:30 am ~ 4:30 pm ¦ 3 cats ~ 3 dogs ¦ 20°C ~ 20°F ¦ 5 m/s ~ 5 m/s^2 ¦ x = 5 cm ~ x = 5 m
    """,
    functions=r"""
    |x| ~ x ¦ \sqrt{x^2} ~ x ¦ |x| ~ -x ¦ x ~ y ¦ x ~ X ¦ a_1 ~ a_2 ¦ x - y ~ y - x ¦ |xy| ~ xy
    \ln(x^2) ~ 2\ln x ¦ |x+y| ~ |x|+|y| ¦ |x-5000| ~ 5000-x ¦ |x-20|+|x-21| ~ |2x-41|
    \arcsin(\sin x) ~ x ¦ \min(x, 10^6) ~ x ¦ \sqrt{(x-9000)^2} ~ 9000-x
    \sqrt{x-9000} ~ \sqrt{x-9001}
    \lfloor n/100 \rfloor ~ \lfloor n/101 \rfloor ¦ \lfloor n/2 \rfloor ~ \lceil n/2 \rceil
    \lfloor (n+1)/9 \rfloor ~ \lfloor (n+2)/9 \rfloor ¦ \binom{n}{50} ~ \binom{n}{51} ¦ (-1)^n ~ 1
    f(2) ~ 2f(1) ¦ f(x+1) ~ f(x)+f(1) ¦ f(x) ~ g(x) ¦ P(2) ~ 2P ¦ (-1)^n x ~ (-1)^n |x|
    \sin(\pi n) ~ 0
    \sqrt{x}|y| ~ \sqrt{x} y ¦ \sqrt{a}\sqrt{b} ~ \sqrt{ab} ¦ |abcd| ~ a|bcd|
    \sin^{-1}x ~ 1/\sin x
    """,
    structure=r"""
    (2,1) ~ (1,2) ¦ [1,2) ~ [1,2] ¦ 2x+5y+1=0 ~ x-y+4=0 ¦ 0 = 0 ~ y = x ¦ no ~ on ¦ x = 6 ~ y = 6
    (1,2) ~ [1,2] ¦ 1, 2 ~ (1,2) ¦ \{1,2\} ~ (1,2) ¦ 1,1,2 ~ 1,2 ¦ 1,1,2 ~ 1,2,2 ¦ (1,2) ~ (1,2,0)
    x=2, y=1 ~ x=1, y=2 ¦ x=2, y=1 ~ (1,2) ¦ y=1, x=2 ~ (1,2) ¦ p=4, q=3 ~ 3,4 ¦ x=y=1 ~ x=1
    x=1 \text{ or } y=2 ~ x=1, y=2 ¦ x^2 = 4 ~ x = 2 ¦ x - x = 0 ~ x = 0 ¦ x - x = 1 ~ x - x = 2
    x > 2 ~ x \ge 2 ¦ x > 2 ~ x < 2 ¦ x > 2 ~ y > 2 ¦ x > 2 ~ [2, \infty) ¦ -x > -2 ~ x > 2
    a<b ~ b<a
    x<1 \text{ or } x>3 ~ x<1 \text{ and } x>3 ¦ x>1 \text{ or } x<3 ~ 1<x<3 ¦ 3<x<1 ~ 5<x<2
    (1,2)\cup(2,3) ~ (1,3) ¦ (1,2)\cup(3,4) ~ (1,2), (3,4) ¦ (1,2)\cap(3,4) ~ (5,6)\cap(7,8)
    \begin{pmatrix}1&2\end{pmatrix} ~ \begin{pmatrix}1\\2\end{pmatrix} ¦ \infty ~ -\infty
    \begin{pmatrix}1&2\\3&4\end{pmatrix} ~ \begin{pmatrix}1&3\\2&4\end{pmatrix} ¦ 2:3 ~ 3:2
    \begin{vmatrix}1&2\\3&4\end{vmatrix} ~ \begin{pmatrix}1&2\\3&4\end{pmatrix} ¦ 0:0:1 ~ 0:1:1
    f(x) = x + t ~ f(t) = 2t ¦ f(2) = 4 ~ f(1) = 4 ¦ P(2) = 4 ~ P(1) = 2 ¦ \text{MAKE} ~ \text{MAEK}
    k\pi, k \in \mathbb{R} ~ k\pi, k \in \mathbb{Z} ¦ 0 < n < 5, n \in \mathbb{Z} ~ (0, 5)
    (A) 12 ~ (B) 12 ¦ \text{Monday} ~ \text{Monday or Tuesday} ¦ odd ~ not odd ¦ AB ~ BA
    """,
    grouping=r"""
    x=1, y=2 \text{ or } x=2, y=1 ~ x=1, y=1 \text{ or } x=2, y=2 ¦ 1,2;3,4 ~ 1,3;2,4
    x=2,y=3;x=-2,y=-3 ~ x=2,y=-3;x=-2,y=3 ¦ x=\pm2,y=\mp3 ~ x=\pm2,y=\pm3 ¦ x \neq 0, 1 ~ x \neq 0
    x \ne 1, 2 ~ 2 ¦ x>0, 5 ~ 5 ¦ x>0, x=5 ~ 5 ¦ x>1, x<3, x>5 ~ \mathbb{R} ¦ x > \pm 2 ~ x > 2
    (y,x) = (1,2) ~ (1,2) ¦ (y=1, x=2) ~ (1,2) ¦ y=1, x=2 ~ 1,2 ¦ f_{\max}=1,f_{\min}=5 ~ 5,1
    A \text{ or } C ~ A, C ¦ B ~ (B)(C)(D) ¦ (N)(N+1) ~ N+1 ¦ (A) + 1 ~ 1 ¦ \{\emptyset\} ~ \{\}
    \{1,2\} ~ \{\{1,2\}\} ¦ 2x + 1 > 5 ~ x > 2 ¦ |x| = 3 ~ 3 ¦ \text{Cannot be} = 6 ~ 6
    """,
    choices=r"""
    (B) or (C) ~ B ¦ (B), (C) ~ B ¦ (B) 5 (C) 6 ~ B ¦ (B) is wrong ~ B ¦ (B) cosine or C ~ B
    B) x C) y ~ B ¦ (B) C, D ~ B ¦ A. 5 B. 6 ~ A ¦ (A) 12 ~ B ¦ A:B ~ A ¦ A - B ~ A ¦ F(2) ~ F
    (a)(b+c) ~ a ¦ (a) 5 (b) 6 ~ (a) ¦ Yes ~ False ¦ \text{Yes or no} ~ Yes
    """,
    working=r"""
    2x=10, so x=4 ~ 5
    n-2=17 \implies n=18 ~ 19 ¦ n-2=17 ~ 17 ¦ p \implies q ~ q ¦ x \to 5 ~ 5 ¦ 1/2x = 6 ~ 6
    \text{the wrong value is } 6 ~ 6 ¦ y^2 = 4x ~ 4x ¦ 2x+3y=6 ~ 6 ¦ E_1=5 ~ E_2=5
    x_1=5 ~ x_{12}=5
    \sum_k a_k = 5 ~ \prod_k a_k = 5 ¦ 5 \text{ (due north)} ~ 5 \text{ (due south)} ¦ 2 AB ~ 2
    5 \text{ (plus tax)} ~ 5 ¦ 5 \text{ (minus x)} ~ 5 ¦ 5 \text{ (less fees)} ~ 5
    5 \text{ (perhaps 6)} ~ 5 ¦ 5 \text{ (when not 6)} ~ 5 ¦ 3 ABC ~ 3 ¦ 5 \text{ NOT} ~ 5
    5\text{ mWh} ~ 5\text{ MWh} ¦ Alien: Covenant ~ Covenant ¦ 2^{999}\sqrt8 ~ 2^{1000}\sqrt3
    """,
    lookalikes=r"""
    (1)(3) ~ (3) ¦ (1) \sqrt3 ~ \sqrt3 ¦ ⑴⑶ ~ ⑶ ¦ ①③ ~ 13 ¦ 0.1(6) ~ 0.6 ¦ 2ᵏ ~ 2k ¦ **2**3 ~ 23
    10-15 ~ 20-25 ¦ 1-3-2 ~ 1-2-3 ¦ [n/2+1] ~ n/2+1 ¦ Mg ~ mg ¦ qE ~ Qe ¦ GMm/2r ~ Gmm/2r ¦ r ~ (R)
    5\text{ meV} ~ 5\text{ MeV} ¦ 5\text{ Nm} ~ 5\text{ nm} ¦ £5 ~ 5 lb ¦ \$5\text{K} ~ 5
    3 \text{ sixteenths} ~ 3 ¦ 1 \text{ cannot work} ~ 1 ¦ 1 \text{ rejected} ~ 1 ¦ 1 sinx ~ 1
    \frac12 mg ~ \frac12 ¦ 4 s^2 ~ 4 ¦ \frac13 \pi hr^2 ~ \pi/3 ¦ 2\pi rd ~ 2\pi ¦ 5_{or 6} ~ 5
    F(n+1)+F(n-1) ~ F(n+2)+F(n-2) ¦ P(-x) ~ -Px ¦ \Gamma(1/2) ~ 2\Gamma(1/4) ¦ C(5,2) ~ P(5,2)
    \vec a\times\vec b ~ \vec b\times\vec a ¦ \vec a\cdot\vec b ~ \vec a\times\vec b
    |x^2-7x+12| ~ x^2-7x+12 ¦ |x^2-0.01| ~ x^2-0.01 ¦ 2 m a ~ 2 ¦ 0.33 or 1/3 ~ 1/3
    """,
)

# An answer and a reference that are equal, though not the other way round.
ONE_WAY = [
    ("m + n = 6", "6"),
    ("m + n = 2 + 4 = 6", "6"),
    ("xy = 6", "6"),
    (r"\tan\alpha = 2", "2"),
    ("100a + b = 512", "512"),
    (r"S = \frac12 ab = 6", "6"),
    (r"\lim_{x \to 0} f(x) = 0", "0"),
]

# The answer has the reference's value, and work left in it.
UNFINISHED = _pairs(
    numerals=r"""
    17 \times 23 ~ 391 ¦ \binom{10}{3} ~ 120 ¦ 2^{10} ~ 1024 ¦ \sqrt{49} ~ 7 ¦ \log_2 8 ~ 3
    \frac14+\frac15 ~ \frac{9}{20} ¦ 84 \div 7 ~ 12 ¦ 5! ~ 120 ¦ |-3| ~ 3 ¦ 2+\frac12 ~ 2.5
    \frac{1/2}{1/4} ~ 2 ¦ 4.8/0.6 ~ 8 ¦ 10^2 \times 10^3 ~ 100000 ¦ 3\cdot4 \text{ cm} ~ 12
    180^\circ - 30^\circ ~ 150^\circ ¦ \pi - \frac{\pi}{6} ~ 150^\circ ¦ \ln e^2 ~ 2
    """,
    constants=r"""
    \sin 120^\circ ~ \frac{\sqrt3}{2} ¦ (1+2i)+(3-i) ~ 4+i ¦ \sqrt2\cdot\sqrt3 ~ \sqrt6 ¦ i^3 ~ -i
    \sqrt8+\sqrt2 ~ 3\sqrt2 ¦ (2+i)(3-i) ~ 7+i ¦ (1+\sqrt2)^2 ~ 3+2\sqrt2 ¦ \pi \cdot 3^2 ~ 9\pi
    \frac{\pi}{2}+\frac{\pi}{3} ~ \frac{5\pi}{6} ¦ \arcsin(1) ~ \pi/2 ¦ e^{i\pi/2} ~ i
    \frac{\sqrt6}{\sqrt2} ~ \sqrt3 ¦ \frac{1}{1+i} ~ \frac{1-i}{2} ¦ \sqrt{3^2+2^2} ~ \sqrt{13}
    2^{2025}-2^{2024} ~ 2^{2024} ¦ 2 \cdot 2^{2023} ~ 2^{2024} ¦ \lfloor\pi\rfloor\pi ~ 3\pi
    (1+\sqrt2)(3-\sqrt2) ~ 1+2\sqrt2 ¦ i(2+i) ~ -1+2i
    \frac23\cdot\frac{3\pi}{4} ~ \frac{\pi}{2} ¦ \sqrt{10201}\pi ~ 101\pi
    """,
    expressions=r"""
    2y+3y ~ 5y ¦ x \cdot x ~ x^2 ¦ 2(x+3)+x ~ 3x+6 ¦ \frac{x^2-1}{x-1} ~ x+1 ¦ 2\cdot3x ~ 6x
    \frac{x^5}{x^2} ~ x^3 ¦ (x+1)^2-(x-1)^2 ~ 4x ¦ (x^2)^3 ~ x^6 ¦ (3x)(4y) ~ 12xy ¦ x^{2+3} ~ x^5
    x+0 ~ x ¦ x^2+0x-9 ~ x^2-9
    \frac{x}{2}+\frac{x}{3} ~ \frac{5x}{6} ¦ \frac1x+\frac2x ~ \frac3x ¦ x(x+1) - x ~ x^2
    """,
    equations=r"""
    2x+1=7 ~ x=3 ¦ x-3=0 ~ x=3 ¦ 2x = \sqrt2 ~ x = \frac{\sqrt2}{2} ¦ y = 2x+x+1 ~ y=3x+1
    x = 17 \times 23 ~ x = 391 ¦ 17\times23 = 23\times17 ~ 391 ¦ 17 \times 23 \approx 390 ~ 391
    a = 1 \implies x = 17\times23 ~ 391 ¦ \text{The value is } 17\times23 ~ 391
    """,
    collections=r"""
    (1+1, 2) ~ (2,2) ¦ x > 1+1 ~ x>2 ¦ x>1+1 ~ (2,\infty) ¦ [2^2, 3^2] ~ [4,9] ¦ \{2^2, 3\} ~ 3,4
    [1,2]\cup[2,1+2] ~ [1,3] ¦ 4 \pm 2 ~ 2, 6 ¦ \frac{-2\pm\sqrt{4+8}}{2} ~ -1\pm\sqrt3
    2\begin{pmatrix}1\\2\end{pmatrix} ~ (2,4) ¦ 2(3+4):1 ~ 14:1 ¦ (B) 17\times23 ~ 391
    """,
)

FINISHED = _pairs(
    numerals=r"""
    17 \times 23 = 391 ~ 391 ¦ 1024 = 2^{10} ~ 1024 ¦ 2.5 ~ \frac52 ¦ 6/8 ~ 3/4 ¦ 1\frac12 ~ 1.5
    3 \times 10^{-4} ~ 0.0003 ¦ -3\times10^{4} ~ -30000 ¦ 10^{-3} ~ 0.001 ¦ 0.\overline3 ~ 1/3
    5 million ~ 5000000 ¦ \pi/6 ~ 30^\circ ¦ 30^\circ ~ \pi/6 ¦ 25\% ~ 1/4 ¦ 1/4 ~ 25\%
    m+n=100+3=103 ~ 103 ¦ N=2^{k}-1=1023 ~ 1023 ¦ 1024 ~ 2^{10} ¦ 1:1.5 ~ 2:3
    """,
    constants=r"""
    2\sqrt3 ~ \sqrt{12} ¦ \sqrt{12} ~ 2\sqrt3 ¦ \frac{1}{\sqrt2} ~ \frac{\sqrt2}{2} ¦ 3\ln2 ~ \ln 8
    2^{2024} ~ 4^{1012} ¦ 100^{50} ~ 10^{100} ¦ 2^{999}\sqrt8 ~ 2^{1000}\sqrt2 ¦ 5(1+i) ~ 5+5i
    \frac{10!}{3!7!} ~ \binom{10}{3} ¦ 2^{2024}-2^{1012} ~ 2^{1012}(2^{1012}-1) ¦ 2^{3/2} ~ 2\sqrt2
    \frac12+\frac{\sqrt5}{2} ~ \frac{1+\sqrt5}{2} ¦ \sqrt{2+\sqrt3} ~ \frac{\sqrt6+\sqrt2}{2}
    \frac{\sqrt3+1}{2\sqrt2} ~ \frac{\sqrt6+\sqrt2}{4} ¦ \arctan\frac34 ~ \arcsin\frac35
    \frac{\sqrt3+1}{\sqrt3-1} ~ 2+\sqrt3 ¦ \frac{\sqrt3}{4}(\sqrt3+1) ~ \frac{3+\sqrt3}{4}
    \frac{\sqrt3}{2}=\cos30^\circ ~ \frac{\sqrt3}{2} ¦ 2^{10}\text{ or }1024 ~ 1024
    V=\frac43\pi(3)(3)(3)=36\pi ~ 36\pi ¦ 2(9.8)(10)=196 ~ 196 ¦ e\sqrt e ~ e^{3/2}
    4(\pi-2) ~ 4\pi-8 ¦ \frac43\pi ~ \frac{4\pi}{3} ¦ \frac{\sqrt3}{\sqrt2} ~ \frac{\sqrt6}{2}
    """,
    expressions=r"""
    (x+1)^2 ~ x^2+2x+1 ¦ x^2-9 ~ (x-3)(x+3) ¦ (n-1)^2+1 ~ n^2-2n+2 ¦ \binom{n}{2} ~ n(n-1)/2
    \frac{1}{4\pi\epsilon_0}\frac{q^2}{4a^2} ~ \frac{q^2}{16\pi\epsilon_0a^2} ¦ x\sqrt x ~ x^{3/2}
    \frac{(2n)!}{n!\,n!} ~ \binom{2n}{n} ¦ mg(1+\frac ag) ~ m(g+a)
    2\cdot3^{n-1} ~ \frac23\cdot3^n ¦ 3 \times 10^8 t ~ 300000000t ¦ \frac{\sin x}{\cos x} ~ \tan x
    """,
    structure=r"""
    2x-y+1=0 ~ y=2x+1 ¦ y=2x+1 ~ 2x-y+1=0 ¦ x-y=0 ~ y=x ¦ \frac{x^2}{4}+y^2=1 ~ x^2+4y^2=4
    x>2 ~ (2,\infty) ¦ (2,\infty) ~ x>2 ¦ 2<x ~ x>2 ¦ 3 = x ~ x = 3 ¦ \pm3 ~ 3,-3
    1\pm\sqrt2 ~ 1+\sqrt2,1-\sqrt2 ¦ \frac15\begin{pmatrix}3\\4\end{pmatrix} ~ (3/5,4/5)
    """,
)
